#pragma once

#include <cstdint>
#include <iterator>

namespace gradwire {

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDiv(a, multiple) * multiple; }

// The size of a container whose positions are held as `int`.
template <typename Container>
constexpr int Count(const Container& container) {
  return static_cast<int>(std::size(container));
}

}  // namespace gradwire

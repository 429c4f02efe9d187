// What one program may cost. Past any of these it is refused with RESOURCE_EXHAUSTED.
#pragma once

#include <cstdint>

namespace gradwire::language {

inline constexpr int64_t kMaxTextBytes = int64_t{16} << 20;
inline constexpr int64_t kMaxTokens = 3'000'000;
inline constexpr int64_t kMaxNameBytes = 256;
// Brackets, blocks and prefix operators inside one another, in the text.
inline constexpr int kMaxNesting = 200;
// The same while unrolling, summed over the calls in progress. It bounds the native stack.
inline constexpr int kMaxUnrollDepth = 500;
// A step is about one evaluated expression. Steps bound both the time and the memory of unrolling.
inline constexpr int64_t kMaxSteps = 14'000'000;
// Leaves room in a graph for the derivatives.
inline constexpr int kMaxTraceNodes = 1'000'000;
inline constexpr int64_t kMaxListSize = 1'000'000;

}  // namespace gradwire::language

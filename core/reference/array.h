#pragma once

#include <cstdint>
#include <vector>

#include "core/tensor/host_tensor.h"

namespace gradwire::reference {

// A node's elements in row-major order: `reals` for a float type, and `integers` for the others.
struct Array {
  TensorType type;
  std::vector<double> reals;
  std::vector<int64_t> integers;

  static Array Zeros(const TensorType& type) {
    const auto count = static_cast<size_t>(type.element_count());
    const bool real = IsFloat(type.dtype);
    return {type, std::vector<double>(real ? count : 0), std::vector<int64_t>(real ? 0 : count)};
  }

  bool is_real() const { return IsFloat(type.dtype); }
  int64_t size() const { return type.element_count(); }

  // Of an array with the same dtype.
  void Copy(int64_t to, const Array& source, int64_t from) {
    if (is_real()) {
      reals[to] = source.reals[from];
    } else {
      integers[to] = source.integers[from];
    }
  }
};

}  // namespace gradwire::reference

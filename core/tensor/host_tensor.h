#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "core/tensor/shape.h"

namespace gradwire {

// A row-major, little-endian tensor in host memory.
struct HostTensor {
  TensorType type;
  std::string bytes;  // A string, so that it moves into and out of messages without a copy.

  // One value for each element, converted to the dtype, which must be able to hold integers given.
  static HostTensor FromDoubles(TensorType type, absl::Span<const double> values);
  static HostTensor FromIntegers(TensorType type, absl::Span<const int64_t> values);

  std::vector<double> ToDoubles() const;
  // Of an integer or bool tensor.
  std::vector<int64_t> ToIntegers() const;

  bool operator==(const HostTensor&) const = default;
};

}  // namespace gradwire

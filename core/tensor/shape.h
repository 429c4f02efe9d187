#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "core/tensor/dtype.h"

namespace gradwire {

// One integer for each axis: sizes, strides, starts or a permutation.
using Dims = absl::InlinedVector<int64_t, 4>;
using Shape = Dims;

// The rank of a tensor that a client can send or see. Passes may go beyond it.
inline constexpr int kMaxRank = 8;
// Far above any memory, and low enough that offsets and byte counts never overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 40;

// Refuses negative sizes, and sizes whose product (zeros aside) is above kMaxElements.
absl::Status ValidateShape(const Shape& shape);

// Of a valid shape.
int64_t ElementCount(const Shape& shape);
Dims RowMajorStrides(const Shape& shape);

// NumPy's broadcasting; nothing where the shapes don't fit.
std::optional<Shape> BroadcastShapes(const Shape& a, const Shape& b);

// As Python writes it: "()", "(3,)", "(2, 3)".
std::string ShapeToString(const Shape& shape);

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;

  int64_t element_count() const { return ElementCount(shape); }
  int64_t size_bytes() const { return element_count() * SizeBytes(dtype); }
  std::string ToString() const;  // "float32(2, 3)"

  bool operator==(const TensorType&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const TensorType& type) {
    return H::combine(std::move(state), type.dtype, type.shape);
  }
};

}  // namespace gradwire

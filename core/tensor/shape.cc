#include "core/tensor/shape.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/math.h"

namespace gradwire {

absl::Status ValidateShape(const Shape& shape) {
  int64_t product = 1;
  for (const int64_t size : shape) {
    if (size < 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("shape ", ShapeToString(shape), " has a negative size"));
    }
    if (size > kMaxElements / product) {
      return absl::InvalidArgumentError(absl::StrCat(
          "shape ", ShapeToString(shape), " is too large: its size overflows the limit of ",
          kMaxElements, " elements"));
    }
    product *= std::max<int64_t>(size, 1);
  }
  return absl::OkStatus();
}

int64_t ElementCount(const Shape& shape) {
  int64_t product = 1;
  for (const int64_t size : shape) product *= size;
  return product;
}

Dims RowMajorStrides(const Shape& shape) {
  Dims strides(shape.size(), 1);
  for (int axis = Count(shape) - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  return strides;
}

std::optional<Shape> BroadcastShapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  const size_t lead = result.size() - shorter.size();
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& size = result[lead + axis];
    if (size == 1) {
      size = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != size) {
      return std::nullopt;
    }
  }
  return result;
}

std::string ShapeToString(const Shape& shape) {
  return absl::StrCat("(", absl::StrJoin(shape, ", "), shape.size() == 1 ? ",)" : ")");
}

std::string TensorType::ToString() const {
  return absl::StrCat(DTypeName(dtype), ShapeToString(shape));
}

}  // namespace gradwire

#include "server/reverse_axes.h"

#include <algorithm>
#include <cstring>

#include "core/base/math.h"

namespace gradwire::server {
namespace {

// The first and the last axis, at one coordinate of the axes between them. Strides count elements.
struct Plane {
  int64_t rows;
  int64_t columns;
  int64_t source_row_stride;
  int64_t result_column_stride;
};

// In tiles, so that neither side leaves the cache between the uses of a line.
template <size_t kWidth>
void TransposePlane(const Plane& plane, const char* source, char* result) {
  constexpr int64_t kTile = 32;
  for (int64_t top = 0; top < plane.rows; top += kTile) {
    const int64_t bottom = std::min(top + kTile, plane.rows);
    for (int64_t column = 0; column < plane.columns; ++column) {
      for (int64_t row = top; row < bottom; ++row) {
        std::memcpy(result + (column * plane.result_column_stride + row) * kWidth,
                    source + (row * plane.source_row_stride + column) * kWidth, kWidth);
      }
    }
  }
}

}  // namespace

std::string ReverseAxes(const TensorType& type, absl::string_view bytes) {
  std::string result(bytes.size(), '\0');
  if (bytes.empty()) return result;

  const Shape& shape = type.shape;
  const int64_t count = type.element_count();
  const Plane plane = {shape.front(), shape.back(), count / shape.front(), count / shape.back()};
  const int width = SizeBytes(type.dtype);
  const auto transpose = width == 1   ? TransposePlane<1>
                         : width == 2 ? TransposePlane<2>
                         : width == 4 ? TransposePlane<4>
                                      : TransposePlane<8>;

  for (int64_t middle = 0; middle < count / (plane.rows * plane.columns); ++middle) {
    int64_t reversed = 0;
    int64_t rest = middle;
    for (int axis = Count(shape) - 2; axis > 0; --axis) {
      reversed = reversed * shape[axis] + rest % shape[axis];
      rest /= shape[axis];
    }
    transpose(plane, &bytes[middle * plane.columns * width],
              &result[reversed * plane.rows * width]);
  }
  return result;
}

}  // namespace gradwire::server

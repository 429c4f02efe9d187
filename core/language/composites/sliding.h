// A window that slides over the spatial axes of a tensor: what convolution and pooling share.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/language/composites/assembly.h"
#include "core/language/composites/tensor.h"

namespace gradwire::language {

inline constexpr int kMaxSpatialAxes = 3;

// `given` has one number for all `count` spatial axes or one for each, and none is below `least`.
Dims ForEachAxis(const Dims& given, int count, int64_t least, absl::string_view name);

// Each member has a positive number for each spatial axis.
struct Sliding {
  Dims size;
  Dims stride;
  Dims dilation;

  int rank() const { return static_cast<int>(size.size()); }
  // From the window's first element to its last, both included.
  int64_t Span(int axis) const;
  // How many places the window has in `spatial` once it is padded. Fails where it has none.
  Shape Places(const Shape& spatial, const Padding& padding) const;
};

// For each position in the window, what lies there at all its places. The spatial axes are the last
// of x. They stay apart, so x may lie in memory in any order.
std::vector<Value> TapsOf(Value x, const Sliding& sliding);

// These work on images of shape (batch, spatial..., channels), so that what moves is whole rows.
// `padding` is for the spatial axes.
Tensor PadImages(const Tensor& images, const Padding& padding, const Tensor& fill);
// What the window sees at each of its places: (batch, places..., size..., channels).
Value Unfold(Value images, const Sliding& sliding);
// The transpose of Unfold: adds the patches up into images of `spatial` sizes, which hold them all.
Value Fold(Value patches, const Sliding& sliding, const Shape& spatial);

}  // namespace gradwire::language

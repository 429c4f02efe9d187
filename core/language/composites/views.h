// Shape functions that only look at a tensor in another way. Axes may be negative.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "core/language/composites/tensor.h"

namespace gradwire::language {

// One size may be -1, for whatever is left.
Tensor Reshape(const Tensor& x, Shape shape);
Tensor Ravel(const Tensor& x);
// Reverses the axes where none are given.
Tensor Transpose(const Tensor& x, const std::optional<Dims>& axes);
Tensor SwapAxes(const Tensor& x, int64_t first, int64_t second);
Tensor MoveAxis(const Tensor& x, const Dims& sources, const Dims& destinations);
Tensor BroadcastTo(const Tensor& x, const Shape& shape);
Tensor ExpandDims(const Tensor& x, const Dims& axes);
Tensor Squeeze(const Tensor& x, const std::optional<Dims>& axes);
Tensor Flip(const Tensor& x, const std::optional<Dims>& axes);
// x[start:start + size] along a checked axis, all within it.
Tensor Narrow(const Tensor& x, int axis, int64_t start, int64_t size);
// Into `count` equal parts.
std::vector<Tensor> Split(const Tensor& x, int64_t count, int64_t axis);
// Before each of `positions`, which count as a slice's bounds do.
std::vector<Tensor> SplitAt(const Tensor& x, absl::Span<const int64_t> positions, int64_t axis);
Tensor Repeat(const Tensor& x, int64_t count, int64_t axis);
Tensor Tile(const Tensor& x, Dims counts);

// The window that starts at the origin and skips nothing.
Window WholeWindow(int rank);

}  // namespace gradwire::language

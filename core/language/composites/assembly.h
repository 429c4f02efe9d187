// Shape functions that put elements in new places. Axes may be negative.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/types/span.h"
#include "core/language/composites/tensor.h"

namespace gradwire::language {

Tensor Concat(absl::Span<const Tensor> parts, int64_t axis);
Tensor Stack(absl::Span<const Tensor> parts, int64_t axis);
// Over the flattened tensor where there are no axes. One shift serves all axes, and the reverse.
Tensor Roll(const Tensor& x, const Dims& shifts, const std::optional<Dims>& axes);
// Each element along `axis` as often as its own count says.
Tensor RepeatEach(const Tensor& x, absl::Span<const int64_t> counts, int64_t axis);

// How many elements to add on each side of each axis.
struct Padding {
  Dims before;
  Dims after;
};
// Where added elements are copied from, as in NumPy's pad.
enum class Border : uint8_t { kEdge, kReflect, kSymmetric, kWrap };

// `fill` broadcasts to a (before, after) pair for each axis. Later axes decide the corners.
Tensor PadWith(const Tensor& x, const Padding& padding, const Tensor& fill);
Tensor PadFrom(const Tensor& x, const Padding& padding, Border border);

// `k` counts diagonals up from the main one.
Tensor Tril(const Tensor& x, int64_t k);
Tensor Triu(const Tensor& x, int64_t k);
// A matrix's diagonal, or a vector as the diagonal of a matrix.
Tensor Diag(const Tensor& x, int64_t k);

}  // namespace gradwire::language

// The steps that reading and writing by index are built from.
#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"
#include "core/language/composites/tensor.h"

namespace gradwire::language {

// Makes an index into `axis`, of `size`, non-negative, after checking it.
int64_t CheckedIndex(int64_t index, int64_t size, int axis);
// The same for a tensor of integers, as int64. What can't be checked now is checked when the graph
// runs, and reported at `place`, such as "line 3, column 9".
Value CheckedIndices(const Tensor& indices, int64_t size, int axis, absl::string_view place);

// Whether a value is 0, 1, 2, ... in row-major order by construction.
bool IsIota(Value x);

// A tensor's elements as they are stored, where its value only widens them. A gather from these
// converts the rows that it picks, not the whole table.
Value NarrowestForm(const Tensor& x);

// Replaces `axis` by the axes of `indices`, which are in range.
Tensor GatherAlong(const Tensor& x, Value indices, int axis);

// From each line along `axis`, the elements at that line's own `indices`, which are in range. Along
// the other axes, x and `indices` broadcast together.
Tensor GatherInLines(const Tensor& x, Value indices, int axis);

// One element from each line along `axis`, which keeps size 1. `indices` are in range and broadcast
// to the result. This is a masked sum, which unlike a gather fuses with the work around it, forward
// and backward.
Tensor PickAlong(const Tensor& x, Value indices, int axis);

// Which elements of `shape` lie in the window of size `box`. The result broadcasts to `shape`.
Value InsideWindow(Graph& graph, const Shape& shape, const Window& window, const Shape& box);

}  // namespace gradwire::language

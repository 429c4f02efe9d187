#include "core/language/composites/views.h"

#include <algorithm>

#include "core/base/math.h"
#include "core/language/error.h"
#include "core/language/limits.h"

namespace gradwire::language {
namespace {

bool Contains(const Dims& axes, int64_t axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

// Copies along new axes, each of which is then merged with its neighbour.
Tensor Replicate(const Tensor& x, const Shape& spread, const Shape& copies, const Shape& merged) {
  return x.With(Reshape(BroadcastTo(Reshape(x.value, spread), copies), merged));
}

void CheckCount(int64_t count) {
  if (count < 0) Fail("expected a count that is not negative, found ", count);
}

}  // namespace

Window WholeWindow(int rank) { return {Dims(rank, 0), Dims(rank, 1)}; }

Tensor Reshape(const Tensor& x, Shape shape) {
  const std::string asked = ShapeToString(shape);
  if (const auto open = std::find(shape.begin(), shape.end(), -1); open != shape.end()) {
    if (std::count(open, shape.end(), -1) > 1) Fail("expected at most one -1, found ", asked);
    *open = 1;
    CheckShape(shape);
    if (ElementCount(shape) == 0) Fail("the -1 in ", asked, " could stand for any size");
    *open = x.element_count() / ElementCount(shape);
  }
  CheckShape(shape);
  if (ElementCount(shape) != x.element_count()) {
    Fail("expected a shape for the ", x.element_count(), " elements of ", ShapeToString(x.shape()),
         ", found ", asked);
  }
  return x.With(Reshape(x.value, shape));
}

Tensor Ravel(const Tensor& x) { return x.With(Reshape(x.value, {x.element_count()})); }

Tensor Transpose(const Tensor& x, const std::optional<Dims>& axes) {
  Dims permutation = axes ? CheckAxes(*axes, x.rank()) : AllAxes(x.rank());
  if (!axes) std::reverse(permutation.begin(), permutation.end());
  if (Count(permutation) != x.rank()) {
    Fail("expected all ", x.rank(), " axes of shape ", ShapeToString(x.shape()), ", found ",
         ShapeToString(permutation));
  }
  return x.With(Transpose(x.value, permutation));
}

Tensor SwapAxes(const Tensor& x, int64_t first, int64_t second) {
  Dims permutation = AllAxes(x.rank());
  std::swap(permutation[CheckAxis(first, x.rank())], permutation[CheckAxis(second, x.rank())]);
  return x.With(Transpose(x.value, permutation));
}

Tensor MoveAxis(const Tensor& x, const Dims& sources, const Dims& destinations) {
  const Dims from = CheckAxes(sources, x.rank());
  const Dims to = CheckAxes(destinations, x.rank());
  if (from.size() != to.size()) {
    Fail("expected as many destinations as sources, found ", ShapeToString(destinations), " for ",
         ShapeToString(sources));
  }
  Dims permutation(x.rank(), -1);
  for (size_t i = 0; i < from.size(); ++i) permutation[to[i]] = from[i];
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!Contains(from, axis)) *std::find(permutation.begin(), permutation.end(), -1) = axis;
  }
  return x.With(Transpose(x.value, permutation));
}

Tensor BroadcastTo(const Tensor& x, const Shape& shape) {
  CheckShape(shape);
  if (BroadcastShapes(x.shape(), shape) != shape) {
    Fail("expected a shape that broadcasts to ", ShapeToString(shape), ", found ",
         ShapeToString(x.shape()));
  }
  return x.With(BroadcastTo(x.value, shape));
}

Tensor ExpandDims(const Tensor& x, const Dims& axes) {
  Dims added = CheckAxes(axes, x.rank() + Count(axes));
  std::sort(added.begin(), added.end());
  Shape shape = x.shape();
  for (const int64_t axis : added) shape.insert(shape.begin() + axis, 1);
  return x.With(Reshape(x.value, shape));
}

Tensor Squeeze(const Tensor& x, const std::optional<Dims>& axes) {
  Dims named;
  if (axes) named = CheckAxes(*axes, x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t size = x.shape()[axis];
    if (Contains(named, axis) && size != 1) {
      Fail("expected size 1 along axis ", axis, ", found shape ", ShapeToString(x.shape()));
    }
    if (axes ? !Contains(named, axis) : size != 1) shape.push_back(size);
  }
  return x.With(Reshape(x.value, shape));
}

Tensor Flip(const Tensor& x, const std::optional<Dims>& axes) {
  Window window = WholeWindow(x.rank());
  for (const int64_t axis : axes ? CheckAxes(*axes, x.rank()) : AllAxes(x.rank())) {
    if (x.shape()[axis] <= 1) continue;
    window.starts[axis] = x.shape()[axis] - 1;
    window.steps[axis] = -1;
  }
  return x.With(Slice(x.value, window, x.shape()));
}

Tensor Narrow(const Tensor& x, int axis, int64_t start, int64_t size) {
  Window window = WholeWindow(x.rank());
  Shape shape = x.shape();
  window.starts[axis] = size == 0 ? 0 : start;
  shape[axis] = size;
  return x.With(Slice(x.value, window, shape));
}

std::vector<Tensor> Split(const Tensor& x, int64_t count, int64_t axis) {
  const int along = CheckAxis(axis, x.rank());
  const int64_t size = x.shape()[along];
  if (count <= 0 || size % count != 0) {
    Fail("expected a count that divides axis ", along, " of shape ", ShapeToString(x.shape()),
         " evenly, found ", count);
  }
  if (count > kMaxListSize) Refuse("a list has more than ", kMaxListSize, " items");
  std::vector<Tensor> parts;
  parts.reserve(count);
  for (int64_t part = 0; part < count; ++part) {
    parts.push_back(Narrow(x, along, part * (size / count), size / count));
  }
  return parts;
}

std::vector<Tensor> SplitAt(const Tensor& x, absl::Span<const int64_t> positions, int64_t axis) {
  const int along = CheckAxis(axis, x.rank());
  const int64_t size = x.shape()[along];
  std::vector<Tensor> parts;
  int64_t start = 0;
  for (size_t part = 0; part <= positions.size(); ++part) {
    const int64_t position = part < positions.size() ? positions[part] : size;
    const int64_t stop = std::clamp<int64_t>(position < 0 ? position + size : position, 0, size);
    parts.push_back(Narrow(x, along, start, std::max<int64_t>(stop - start, 0)));
    start = stop;
  }
  return parts;
}

Tensor Repeat(const Tensor& x, int64_t count, int64_t axis) {
  const int along = CheckAxis(axis, x.rank());
  CheckCount(count);
  Shape spread = x.shape();
  spread.insert(spread.begin() + along + 1, 1);
  Shape copies = spread;
  copies[along + 1] = count;
  CheckShape(copies);
  Shape merged = x.shape();
  merged[along] *= count;
  if (x.shape()[along] == 1) return x.With(BroadcastTo(x.value, merged));
  return Replicate(x, spread, copies, merged);
}

Tensor Tile(const Tensor& x, Dims counts) {
  Shape shape = x.shape();
  while (shape.size() < counts.size()) shape.insert(shape.begin(), 1);
  while (counts.size() < shape.size()) counts.insert(counts.begin(), 1);
  Shape spread;
  Shape copies;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    CheckCount(counts[axis]);
    if (counts[axis] != 1) {
      spread.push_back(1);
      copies.push_back(counts[axis]);
    }
    if (counts[axis] == 1 || shape[axis] != 1) {
      spread.push_back(shape[axis]);
      copies.push_back(shape[axis]);
    }
  }
  CheckShape(copies);
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] *= counts[axis];
  return Replicate(x, spread, copies, shape);
}

}  // namespace gradwire::language

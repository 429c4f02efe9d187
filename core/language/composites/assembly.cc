#include "core/language/composites/assembly.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/base/math.h"
#include "core/language/composites/creation.h"
#include "core/language/composites/gather.h"
#include "core/language/composites/views.h"
#include "core/language/error.h"
#include "core/language/limits.h"

namespace gradwire::language {
namespace {

using enum Elementwise;

Tensor RollAlong(const Tensor& x, int64_t shift, int axis) {
  const int64_t size = x.shape()[axis];
  const int64_t moved = size == 0 ? 0 : (shift % size + size) % size;
  if (moved == 0) return x;
  return Concat({Narrow(x, axis, size - moved, moved), Narrow(x, axis, 0, size - moved)}, axis);
}

Shape PaddedShape(const Tensor& x, const Padding& padding) {
  Shape shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    for (const int64_t width : {padding.before[axis], padding.after[axis]}) {
      if (width < 0) Fail("expected a width that is not negative, found ", width);
      shape[axis] += std::min(width, kMaxElements + 1);
    }
  }
  CheckShape(shape);
  return shape;
}

// The element that each of `positions`, which may lie outside an axis of `size`, is a copy of.
Value SourcesOf(Value positions, int64_t size, Border border) {
  const auto length = static_cast<double>(size);
  if (border == Border::kEdge || size == 1) {
    return Apply(kMinimum, Apply(kMaximum, positions, 0.0), length - 1);
  }
  if (border == Border::kWrap) return Apply(kModulo, positions, length);
  const double period = border == Border::kReflect ? 2 * length - 2 : 2 * length;
  const Value phase = Apply(kModulo, positions, period);
  return Apply(kMinimum, phase, (border == Border::kReflect ? period : period - 1) - phase);
}

Tensor ZeroOutside(const Tensor& x, Value inside) {
  return x.With(Select(inside, x.value, Full(x.graph(), {x.value.dtype(), {}}, 0.0)));
}

// A vector counts as the rows of a square matrix, as in NumPy.
Value DiagonalsOf(const Tensor& x) {
  if (x.rank() == 0) Fail("expected at least one axis, found shape ()");
  const int64_t columns = x.shape().back();
  return DiagonalNumbers(x.graph(), x.rank() == 1 ? columns : x.shape()[x.rank() - 2], columns);
}

Tensor DiagonalOf(const Tensor& matrix, int64_t k) {
  const int64_t columns = matrix.shape()[1];
  const int64_t first_row = std::max<int64_t>(-k, 0);
  const int64_t first_column = std::max<int64_t>(k, 0);
  const int64_t size = std::min(matrix.shape()[0] - first_row, columns - first_column);
  if (size <= 0) return Narrow(Ravel(matrix), 0, 0, 0);
  const Window window{{first_row * columns + first_column}, {columns + 1}};
  return matrix.With(Slice(Ravel(matrix).value, window, {size}));
}

Tensor PadWithOne(const Tensor& x, const Padding& padding, const Tensor& fill) {
  const Shape shape = PaddedShape(x, padding);
  const Tensor inner = Convert(x, TypeAfterWriting(x, fill));
  const Window window{padding.before, Dims(x.rank(), 1)};
  std::vector<Value> pieces = {inner.value};
  std::vector<Window> windows = {window};
  if (LiteralValue(fill) == 0) return inner.With(Assemble(shape, pieces, std::move(windows)));

  // A slab on each side of each axis. It spans the later axes, and x's part of the earlier ones.
  const Tensor filling = Convert(fill, TypeOf(inner));
  Shape slab = shape;
  Window place = WholeWindow(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    for (const bool is_before : {true, false}) {
      slab[axis] = (is_before ? padding.before : padding.after)[axis];
      place.starts[axis] = is_before ? 0 : shape[axis] - slab[axis];
      if (ElementCount(slab) == 0) continue;
      pieces.push_back(BroadcastTo(filling, slab).value);
      windows.push_back(place);
    }
    slab[axis] = x.shape()[axis];
    place.starts[axis] = padding.before[axis];
  }
  return inner.With(Assemble(shape, pieces, std::move(windows)));
}

// Both widths are below the size of the axis, so each side is one view of x.
Tensor PadWithViews(const Tensor& x, int axis, int64_t before, int64_t after, Border border) {
  const auto side = [&](int64_t width, bool at_start) {
    if (border == Border::kWrap) at_start = !at_start;
    const int64_t taken = border == Border::kEdge ? 1 : width;
    const int64_t skipped = border == Border::kReflect ? 1 : 0;
    const Tensor part =
        Narrow(x, axis, at_start ? skipped : x.shape()[axis] - skipped - taken, taken);
    Shape shape = x.shape();
    shape[axis] = width;
    if (border == Border::kEdge) return BroadcastTo(part, shape);
    return border == Border::kWrap ? part : Flip(part, Dims{axis});
  };
  return Concat({side(before, true), x, side(after, false)}, axis);
}

}  // namespace

Tensor Concat(absl::Span<const Tensor> parts, int64_t axis) {
  if (parts.empty()) Fail("expected at least one tensor, found an empty list");
  const int along = CheckAxis(axis, parts[0].rank());
  const ElementType type = CommonType(parts);
  Shape shape = parts[0].shape();
  shape[along] = 0;
  std::vector<Value> pieces;
  std::vector<Window> windows;
  for (const Tensor& part : parts) {
    Shape others = part.shape();
    if (others.size() == shape.size()) others[along] = shape[along];
    if (others != shape) {
      Fail("expected shapes that differ only along axis ", along, ", found ",
           ShapeToString(parts[0].shape()), " and ", ShapeToString(part.shape()));
    }
    pieces.push_back(Convert(part, type).value);
    windows.push_back(WholeWindow(part.rank()));
    if (part.shape()[along] > 0) windows.back().starts[along] = shape[along];
    shape[along] += part.shape()[along];
    CheckShape(shape);
  }
  return {Assemble(shape, pieces, std::move(windows)), type.dtype, type.weak};
}

Tensor Stack(absl::Span<const Tensor> parts, int64_t axis) {
  const ElementType type = parts.empty() ? ElementType() : CommonType(parts);
  std::vector<Tensor> layers;
  for (const Tensor& part : parts) {
    if (part.shape() != parts[0].shape()) {
      Fail("expected equal shapes, found ", ShapeToString(parts[0].shape()), " and ",
           ShapeToString(part.shape()));
    }
    layers.push_back(ExpandDims(Convert(part, type), {axis}));
  }
  return Concat(layers, axis);
}

Tensor Roll(const Tensor& x, const Dims& shifts, const std::optional<Dims>& axes) {
  const Dims along = axes.value_or(Dims{0});
  if (shifts.size() != along.size() && shifts.size() != 1 && along.size() != 1) {
    Fail("expected a shift for each of the axes ", ShapeToString(along), ", found ",
         ShapeToString(shifts));
  }
  Tensor rolled = axes ? x : Ravel(x);
  for (size_t i = 0; i < (shifts.size() == 1 ? along.size() : shifts.size()); ++i) {
    const int axis = CheckAxis(along[i % along.size()], rolled.rank());
    rolled = RollAlong(rolled, shifts[i % shifts.size()], axis);
  }
  return x.With(Reshape(rolled.value, x.shape()));
}

Tensor RepeatEach(const Tensor& x, absl::Span<const int64_t> counts, int64_t axis) {
  if (counts.size() == 1) return Repeat(x, counts[0], axis);
  const int along = CheckAxis(axis, x.rank());
  if (std::ssize(counts) != x.shape()[along]) {
    Fail("expected ", x.shape()[along], " counts for axis ", along, " of shape ",
         ShapeToString(x.shape()), ", found ", counts.size());
  }
  std::vector<int64_t> sources;
  for (int64_t position = 0; position < std::ssize(counts); ++position) {
    const int64_t count = counts[position];
    if (count < 0) Fail("expected a count that is not negative, found ", count);
    if (count > kMaxListSize - std::ssize(sources)) {
      Refuse("the counts add up to more than ", kMaxListSize);
    }
    sources.insert(sources.end(), count, position);
  }
  return GatherAlong(x, IntegerArray(x.graph(), {std::ssize(sources)}, sources).value, along);
}

Tensor PadWith(const Tensor& x, const Padding& padding, const Tensor& fill) {
  if (fill.rank() == 0) return PadWithOne(x, padding, fill);
  const Value pairs = BroadcastTo(fill, {x.rank(), 2}).value;
  Tensor padded = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    for (const int side : {0, 1}) {
      const auto widths = side == 0 ? &Padding::before : &Padding::after;
      Padding one_side{Dims(x.rank(), 0), Dims(x.rank(), 0)};
      (one_side.*widths)[axis] = (padding.*widths)[axis];
      const Value own = Reshape(Slice(pairs, {{axis, side}, {1, 1}}, {1, 1}), {});
      padded = PadWithOne(padded, one_side, fill.With(own));
    }
  }
  return padded;
}

Tensor PadFrom(const Tensor& x, const Padding& padding, Border border) {
  const Shape shape = PaddedShape(x, padding);
  Tensor padded = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t size = x.shape()[axis];
    if (shape[axis] == size) continue;
    if (size == 0) {
      Fail("expected elements to copy along axis ", axis, ", found shape ",
           ShapeToString(x.shape()));
    }
    if (padding.before[axis] < size && padding.after[axis] < size) {
      padded = PadWithViews(padded, axis, padding.before[axis], padding.after[axis], border);
      continue;
    }
    const Value positions =
        Iota(x.graph(), {shape[axis]}) - Integer(x.graph(), padding.before[axis]);
    padded = GatherAlong(padded, SourcesOf(positions, size, border), axis);
  }
  return padded;
}

Tensor Tril(const Tensor& x, int64_t k) {
  return ZeroOutside(x, Apply(kLessEqual, DiagonalsOf(x), Integer(x.graph(), k)));
}

Tensor Triu(const Tensor& x, int64_t k) {
  return ZeroOutside(x, Apply(kLessEqual, Integer(x.graph(), k), DiagonalsOf(x)));
}

Tensor Diag(const Tensor& x, int64_t k) {
  k = std::clamp(k, -kMaxElements - 1, kMaxElements + 1);
  if (x.rank() == 2) return DiagonalOf(x, k);
  if (x.rank() != 1) Fail("expected a vector or a matrix, found shape ", ShapeToString(x.shape()));
  const Padding padding{{std::max<int64_t>(k, 0)}, {std::max<int64_t>(-k, 0)}};
  const Tensor by_column = PadWith(x, padding, Number(x.graph(), false));
  return ZeroOutside(by_column, Apply(kEqual, DiagonalsOf(by_column), Integer(x.graph(), k)));
}

}  // namespace gradwire::language

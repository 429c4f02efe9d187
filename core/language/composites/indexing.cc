#include "core/language/composites/indexing.h"

#include <optional>
#include <vector>

#include "core/base/math.h"
#include "core/language/composites/elementwise.h"
#include "core/language/composites/gather.h"
#include "core/language/composites/views.h"
#include "core/language/error.h"

namespace gradwire::language {
namespace {

using enum Elementwise;

// Whether `indices` counts through a whole axis of `size`, along axis `along` of `index_shape`.
bool CountsAlong(Value indices, int64_t size, const Shape& index_shape, int along) {
  const int own_axis = along - (Count(index_shape) - indices.rank());
  return along < Count(index_shape) && index_shape[along] == size && IsIota(indices) &&
         indices.element_count() == size && own_axis >= 0 && indices.shape()[own_axis] == size;
}

// For an index like z[arange(n), a], which takes one element from each row: the place of `a`.
std::optional<int> PickedAxis(const Selection& selection) {
  const int count = Count(selection.indices);
  if (count < 2 || Count(selection.index_shape) != count - 1 ||
      ElementCount(selection.row_shape) != 1) {
    return std::nullopt;
  }
  std::optional<int> picked;
  for (int i = 0, along = 0; i < count; ++i) {
    if (CountsAlong(selection.indices[i], selection.indexed_sizes[i], selection.index_shape,
                    along)) {
      ++along;
    } else if (picked || IsIota(selection.indices[i])) {
      return std::nullopt;
    } else {
      picked = i;
    }
  }
  return picked;
}

Tensor PickRows(const Tensor& x, const Selection& selection, int picked) {
  const Value box = Slice(x.value, selection.window, selection.box);
  const Value table = Reshape(Transpose(box, selection.table_axes), selection.indexed_sizes);
  Shape lines = selection.indexed_sizes;
  lines[picked] = 1;
  const Value indices =
      Reshape(BroadcastTo(selection.indices[picked], selection.index_shape), lines);
  return x.With(Reshape(PickAlong(x.With(table), indices, picked).value, selection.ResultShape()));
}

// NumPy lets the values have extra leading axes of size 1.
Value FitValues(const Tensor& values, const Selection& selection) {
  const Shape target = selection.ResultShape();
  Shape shape = values.shape();
  while (shape.size() > target.size() && shape[0] == 1) shape.erase(shape.begin());
  if (BroadcastShapes(shape, target) != target) {
    Fail("expected values that broadcast to ", ShapeToString(target), ", found ",
         ShapeToString(values.shape()),
         selection.mask ? "; a mask selects no fixed number of elements, so use where" : "");
  }
  return BroadcastTo(Reshape(values.value, shape), target);
}

// `base`, with `values` written wherever `chosen` is true.
Tensor WriteWhere(Value chosen, const Tensor& base, Write write, Value values) {
  if (write != Write::kSet) {
    const Elementwise op = write == Write::kAdd ? kAdd : write == Write::kMax ? kMaximum : kMinimum;
    values = Binary(op, base, base.With(values)).value;
  }
  return base.With(Select(chosen, values, base.value));
}

Tensor WriteBox(const Tensor& base, const Selection& selection, Write write, Value values) {
  // Whole rows, columns and the like reach their place by broadcasting, with no copy.
  bool broadcasts = true;
  for (int axis = 0; axis < base.rank(); ++axis) {
    const bool whole =
        selection.box[axis] == base.shape()[axis] && selection.window.steps[axis] > 0;
    broadcasts &= whole || selection.box[axis] == 1;
  }
  const Value placed = broadcasts ? values : Assemble(base.shape(), {values}, {selection.window});
  const Value inside = InsideWindow(base.graph(), base.shape(), selection.window, selection.box);
  return WriteWhere(inside, base, write, placed);
}

// A flag for each row of a table, shaped to broadcast over the row's elements.
Value ForRows(Value flags, const Selection& selection) {
  Shape shape = flags.shape();
  shape.insert(shape.end(), selection.row_shape.size(), 1);
  return Reshape(flags, shape);
}

Value WriteMasked(const Tensor& box, const Selection& selection, Value mask, Write write,
                  Value values) {
  const Tensor table = box.With(selection.ToTable(box.value, selection.indexed_sizes));
  const Value row = Reshape(values, selection.row_shape);
  return selection.FromTable(WriteWhere(ForRows(mask, selection), table, write, row).value);
}

// Finds the last writer of each row and gathers from it, so that it alone gets a gradient.
Value SetRows(Value table, Value numbers, Value rows, const Selection& selection) {
  Graph& graph = table.graph();
  const Value nobody = Full(graph, {DType::kInt64, {table.shape()[0]}}, -1.0);
  const Value writer = Scatter(Combiner::kMax, nobody, numbers, Iota(graph, numbers.shape()));
  Shape listed = table.shape();
  listed[0] = numbers.element_count();
  const Value written = Gather(Reshape(rows, listed), Apply(kMaximum, writer, 0.0));
  return Select(ForRows(Apply(kLessEqual, 0.0, writer), selection), written, table);
}

Value CombineRows(Value table, Value numbers, Value rows, Write write) {
  const Combiner combiner = write == Write::kAdd   ? Combiner::kSum
                            : write == Write::kMax ? Combiner::kMax
                                                   : Combiner::kMin;
  const DType dtype = table.dtype() == DType::kBool ? DType::kInt32 : table.dtype();
  return Cast(Scatter(combiner, Cast(table, dtype), numbers, Cast(rows, dtype)), table.dtype());
}

Value WriteRows(const Tensor& box, const Selection& selection, Write write, Value values) {
  const Value table = selection.ToTable(box.value, {ElementCount(selection.indexed_sizes)});
  const Value numbers = selection.RowNumbers();
  const Value rows = selection.FromResult(values);
  if (write == Write::kSet && numbers.element_count() > 0) {
    return selection.FromTable(SetRows(table, numbers, rows, selection));
  }
  return Wrapped(box, selection.FromTable(CombineRows(table, numbers, rows, write))).value;
}

}  // namespace

Tensor Index(const Tensor& x, absl::Span<const IndexItem> items, absl::string_view place) {
  for (const IndexItem& item : items) {
    const auto* tensor = std::get_if<Tensor>(&item);
    if (tensor != nullptr && tensor->dtype == DType::kBool) {
      Fail("a boolean mask selects no fixed shape; use where(mask, x, 0), or x.at[mask].set(v)");
    }
  }
  const Selection selection = Selection::Of(x.shape(), items, place);
  if (selection.IsBasic()) {
    return x.With(Reshape(Slice(x.value, selection.window, selection.box), selection.row_shape));
  }
  if (const std::optional<int> picked = PickedAxis(selection))
    return PickRows(x, selection, *picked);
  const Value box = Slice(NarrowestForm(x), selection.window, selection.box);
  const Value table = selection.ToTable(box, {ElementCount(selection.indexed_sizes)});
  return x.With(selection.ToResult(Cast(Gather(table, selection.RowNumbers()), x.value.dtype())));
}

Tensor Take(const Tensor& x, const Tensor& indices, int64_t axis, absl::string_view place) {
  const int along = CheckAxis(axis, x.rank());
  return GatherAlong(x, CheckedIndices(indices, x.shape()[along], along, place), along);
}

Tensor TakeAlongAxis(const Tensor& x, const Tensor& indices, int64_t axis,
                     absl::string_view place) {
  const int along = CheckAxis(axis, x.rank());
  Shape lines = x.shape();
  lines[along] = 1;
  if (indices.rank() != x.rank() || !BroadcastShapes(lines, indices.shape())) {
    Fail("expected indices that match shape ", ShapeToString(x.shape()), " except along axis ",
         along, ", found ", ShapeToString(indices.shape()));
  }
  const Value checked = CheckedIndices(indices, x.shape()[along], along, place);
  if (indices.shape() == lines) return PickAlong(x, checked, along);
  return GatherInLines(x, checked, along);
}

Tensor OneHot(const Tensor& indices, int64_t classes, ElementType type, absl::string_view place) {
  Shape shape = indices.shape();
  shape.push_back(classes);
  CheckShape(shape);
  shape.back() = 1;
  const Value hot = Reshape(CheckedIndices(indices, classes, indices.rank(), place), shape);
  return Convert({Apply(kEqual, Iota(indices.graph(), {classes}), hot), DType::kBool}, type);
}

Tensor Update(const Tensor& x, absl::Span<const IndexItem> items, Write write, const Tensor& values,
              absl::string_view place) {
  const Selection selection = Selection::Of(x.shape(), items, place);
  const Tensor base = Convert(x, TypeAfterWriting(x, values));
  const Value fitted = FitValues(Convert(values, TypeOf(base)), selection);
  if (selection.IsBasic() && !selection.mask) {
    return WriteBox(base, selection, write, Reshape(fitted, selection.box));
  }
  const Tensor box = base.With(Slice(base.value, selection.window, selection.box));
  const Value written = selection.mask ? WriteMasked(box, selection, *selection.mask, write, fitted)
                                       : WriteRows(box, selection, write, fitted);
  const bool whole = selection.box == base.shape() && selection.window == WholeWindow(base.rank());
  return whole ? base.With(written) : WriteBox(base, selection, Write::kSet, written);
}

}  // namespace gradwire::language

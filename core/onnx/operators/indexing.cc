// Gathers and scatters.
#include "core/language/composites/indexing.h"

#include <array>

#include "core/base/math.h"
#include "core/language/composites/assembly.h"
#include "core/language/composites/creation.h"
#include "core/language/composites/gather.h"
#include "core/language/composites/sorting.h"
#include "core/onnx/operators/operator.h"

namespace gradwire::onnx {
namespace {

using enum Elementwise;

// A tensor seen as rows, and the numbers of some of them.
struct Rows {
  Tensor table;
  Tensor numbers;
};

// `coordinates` are in range, for the first axes of x, and broadcast to `shape`.
Rows RowsAt(const Tensor& x, absl::Span<const Value> coordinates, const Shape& shape) {
  const Shape indexed(x.shape().begin(), x.shape().begin() + Count(coordinates));
  const Dims strides = RowMajorStrides(indexed);
  Value numbers = Full(x.graph(), {DType::kInt64, shape}, 0.0);
  for (int axis = 0; axis < Count(coordinates); ++axis) {
    numbers = numbers + coordinates[axis] * language::Integer(x.graph(), strides[axis]);
  }
  const Shape row = LastSizes(x.shape(), x.rank() - Count(coordinates));
  return {Reshape(x, Joined({{ElementCount(indexed)}, row})), {numbers, DType::kInt64}};
}

// Each tuple along the last axis of the indices addresses the axes after `batch_rank`.
Rows RowsAtTuples(const Operation& op, int64_t batch_rank) {
  const Tensor& x = op[0];
  const Tensor& indices = op[1];
  if (batch_rank < 0 || batch_rank >= indices.rank() ||
      indices.shape().back() > x.rank() - batch_rank) {
    Fail("expected tuples of indices that are no longer than the axes that they address");
  }
  const Shape shape(indices.shape().begin(), indices.shape().end() - 1);
  std::vector<Value> coordinates;
  for (int axis = 0; axis < batch_rank; ++axis) {
    if (shape[axis] != x.shape()[axis]) Fail("expected indices with the data's batch sizes");
    coordinates.push_back(language::Coordinates(op.graph(), shape, axis));
  }
  for (int64_t i = 0; i < indices.shape().back(); ++i) {
    const int axis = Count(coordinates);
    const Tensor own = Reshape(Narrow(indices, indices.rank() - 1, i, 1), shape);
    coordinates.push_back(CheckedIndices(own, x.shape()[axis], axis, op.place()));
  }
  return RowsAt(x, coordinates, shape);
}

int CheckedElementAxis(const Operation& op) {
  const int along = CheckAxis(op.Int("axis", 0), op[0].rank());
  bool fits = op[1].rank() == op[0].rank();
  for (int axis = 0; fits && axis < op[0].rank(); ++axis) {
    fits = axis == along || op[1].shape()[axis] <= op[0].shape()[axis];
  }
  if (!fits) Fail("expected indices that fit in the data, except along axis ", along);
  return along;
}

Results LowerGather(Operation& op) {
  const int axis = CheckAxis(op.Int("axis", 0), op[0].rank());
  if (op[1].rank() > 0 || !op.IsKnown(1)) return {Take(op[0], op[1], axis, op.place())};
  // One known index is a view.
  const int64_t index = language::CheckedIndex(op.KnownInt(1), op[0].shape()[axis], axis);
  return {Squeeze(Narrow(op[0], axis, index, 1), Dims{axis})};
}

Results LowerGatherElements(Operation& op) {
  const int along = CheckedElementAxis(op);
  Tensor lines = op[0];
  for (int axis = 0; axis < lines.rank(); ++axis) {
    if (axis != along) lines = Narrow(lines, axis, 0, op[1].shape()[axis]);
  }
  return {TakeAlongAxis(lines, op[1], along, op.place())};
}

Results LowerGatherNd(Operation& op) {
  const auto [table, numbers] = RowsAtTuples(op, op.Int("batch_dims", 0));
  return {GatherAlong(table, numbers.value, 0)};
}

// For each row of the table, the product of its updates. Sorted, those of one row lie together, and
// a scan leaves their product in the last of them, which is the write that wins.
Tensor ProductsOfUpdates(const Operation& op, const Rows& rows, const Tensor& updates) {
  const int64_t count = rows.numbers.element_count();
  const auto [numbers, order] = Sort(rows.numbers, 0, language::Order::kAscending);
  const Tensor keys = Reshape(numbers, Joined({{count}, Shape(updates.rank() - 1, 1)}));
  Tensor products = GatherAlong(updates, order.value, 0);
  for (int64_t reach = 1; reach < count; reach *= 2) {
    const auto earlier = [&](const Tensor& x) { return Narrow(x, 0, 0, count - reach); };
    const auto later = [&](const Tensor& x) { return Narrow(x, 0, reach, count - reach); };
    const Tensor grown =
        Where(Binary(kEqual, earlier(keys), later(keys)),
              Binary(kMultiply, earlier(products), later(products)), later(products));
    products = language::Concat({Narrow(products, 0, 0, reach), grown}, 0);
  }
  const Tensor ones = Filled(rows.table.shape(), op.Number(1), TypeOf(updates));
  return Update(ones, {numbers}, language::Write::kSet, products, op.place());
}

Tensor Scattered(const Operation& op, Rows rows) {
  using enum language::Write;
  const Shape row = LastSizes(rows.table.shape(), rows.table.rank() - 1);
  if (const Shape wanted = Joined({rows.numbers.shape(), row}); op[2].shape() != wanted) {
    Fail("expected updates of shape ", ShapeToString(wanted));
  }
  rows.numbers = Ravel(rows.numbers);
  const Tensor updates = Reshape(op[2], Joined({rows.numbers.shape(), row}));
  const auto write = [&](const Tensor& table, language::Write how, const Tensor& values) {
    return Update(table, {rows.numbers}, how, values, op.place());
  };
  const absl::string_view how =
      op.Choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (how == "none") return write(rows.table, kSet, updates);
  if (how == "max" || how == "min") return write(rows.table, how == "max" ? kMax : kMin, updates);
  if (how == "mul") return Binary(kMultiply, rows.table, ProductsOfUpdates(op, rows, updates));
  if (how == "add") return write(rows.table, kAdd, updates);

  const Tensor one = language::Number(op.graph(), int64_t{1});
  const Shape column = Joined({{rows.table.shape()[0]}, Shape(row.size(), 1)});
  const Tensor counts = write(Filled(column, one, {DType::kInt64}), kAdd, one);
  const Tensor totals = write(Widened(rows.table), kAdd, Widened(updates));
  const Tensor means = Binary(IsFloat(totals.dtype) ? kDivide : kFloorDivide, totals, counts);
  return Convert(means, TypeOf(rows.table));
}

Results LowerScatterElements(Operation& op) {
  const int along = CheckedElementAxis(op);
  std::vector<Value> coordinates;
  coordinates.reserve(op[0].rank());
  for (int axis = 0; axis < op[0].rank(); ++axis) {
    coordinates.push_back(axis == along
                              ? CheckedIndices(op[1], op[0].shape()[axis], axis, op.place())
                              : language::Coordinates(op.graph(), op[1].shape(), axis));
  }
  return {Reshape(Scattered(op, RowsAt(op[0], coordinates, op[1].shape())), op[0].shape())};
}

Results LowerScatterNd(Operation& op) {
  return {Reshape(Scattered(op, RowsAtTuples(op, 0)), op[0].shape())};
}

constexpr auto kIndexingRows = std::to_array<Operator>({
    {"Gather", 1, "xx", "axis", LowerGather},
    {"GatherElements", 11, "xx", "axis", LowerGatherElements},
    {"GatherND", 11, "xx", "batch_dims", LowerGatherNd},
    {"ScatterElements", 11, "xxx", "axis reduction", LowerScatterElements},
    {"ScatterND", 11, "xxx", "reduction", LowerScatterNd},
});

}  // namespace

absl::Span<const Operator> IndexingOperators() { return kIndexingRows; }

}  // namespace gradwire::onnx

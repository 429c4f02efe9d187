#include "core/sets/row_values.h"

#include <numeric>
#include <utility>

#include "absl/algorithm/container.h"
#include "core/graph/primitives.h"
#include "core/sets/entry.h"

namespace gradwire {
namespace {

using enum Elementwise;

Signs SignsOf(const Node& node, absl::Span<const RowValue> x) {
  if (node.op == Op::kFull) return Signs::Of(node.scalar.ToDouble(node.type.dtype));
  if (node.IsView() && x[0].dense.element_count() == 1) return x[0].signs;
  if (node.op != Op::kElementwise || IsInteger(node.type.dtype)) return {};
  if (node.Is(kCast) && !IsFloat(node.type.dtype)) return {};
  // Scaling keeps untouched rows at 0 whatever the factor is, as it does an absent entry.
  const auto scales = [&](int i) { return x[i].is_zero_elsewhere && x[1 - i].is_uniform; };
  if ((node.Is(kMultiply) && (scales(0) || scales(1))) || (node.Is(kDivide) && scales(0))) {
    return Signs::Of(0);
  }
  absl::InlinedVector<Signs, 3> operands;
  for (const RowValue& each : x) operands.push_back(each.signs);
  return Signs::Of(node.elementwise, operands);
}

Dims AllAxes(Value x) {
  Dims axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

RowValue RowBuilder::Absent(Graph& graph, DType dtype) const {
  RowValue zeros = Add(graph, Full(graph, {dtype, shape_}, 0.0).node(), {});
  zeros.varies = true;
  return zeros;
}

RowValue RowBuilder::Sparse(absl::Span<const Part> parts) const {
  const Value first = parts[0].values;
  const auto zeros = [&](Shape shape) {
    return Full(first.graph(), {first.dtype(), std::move(shape)}, 0.0);
  };
  Value sum = zeros(sparsity_ ? CompactShape() : shape_);
  for (const auto& [values, positions] : parts) {
    sum = positions ? Scatter(Combiner::kSum, sum, *positions, values) : values;
  }
  if (!sparsity_) return {.dense = sum, .varies = true};
  RowValue x = {.compact = sum, .is_zero_elsewhere = true, .signs = Signs::Of(0), .varies = true};
  x.dense = AddRows(zeros(shape_), x, false);
  return x;
}

RowValue RowBuilder::Add(Graph& graph, Node node, absl::Span<const RowValue> operands) const {
  RowValue result;
  node.operands.clear();
  for (const RowValue& operand : operands) {
    node.operands.push_back(operand.dense.id());
    result.varies |= operand.varies;
  }
  result.dense = graph.Add(node);
  if (!sparsity_) return result;
  result.signs = SignsOf(node, operands);

  if (node.op == Op::kReduce && node.type.element_count() == 1 && operands[0].compact &&
      node.combiner != Combiner::kProduct) {
    result.dense = ReduceCompact(node.combiner, operands[0]);
  }
  if (node.type.shape != shape_) return result;
  if (node.op == Op::kFull) {
    result.compact = Full(graph, {node.type.dtype, CompactShape()}, node.scalar);
    result.is_zero_elsewhere = result.signs.is_zero();
    result.is_uniform = true;
  } else if (node.op == Op::kBroadcast && operands[0].dense.element_count() == 1) {
    result.compact = BroadcastTo(operands[0].dense, CompactShape());
    result.is_uniform = true;
  } else if (node.op == Op::kElementwise) {
    AddCompactElementwise(std::move(node), operands, result);
  }
  return result;
}

void RowBuilder::AddCompactElementwise(Node node, absl::Span<const RowValue> operands,
                                       RowValue& result) const {
  const auto is_sparse = [](const RowValue& x) { return x.is_zero_elsewhere && !x.is_uniform; };
  if (absl::c_all_of(operands, [](const RowValue& x) { return x.compact.has_value(); })) {
    node.type.shape = CompactShape();
    node.operands.clear();
    for (const RowValue& operand : operands) node.operands.push_back(operand.compact->id());
    result.is_uniform = absl::c_all_of(operands, [](const RowValue& x) { return x.is_uniform; });
    result.is_zero_elsewhere = IsFloat(node.type.dtype) &&
                               node.type.dtype == ComputeType(node.type.dtype) &&
                               result.signs.is_zero();
    result.compact = result.dense.graph().Add(std::move(node));
    if (is_sparse(result)) result.dense = AddRows(FullLike(result.dense, 0), result, false);
  } else if ((node.Is(kAdd) || node.Is(kSubtract)) && is_sparse(operands[1])) {
    result.dense = AddRows(operands[0].dense, operands[1], node.Is(kSubtract));
  } else if (node.Is(kAdd) && is_sparse(operands[0])) {
    result.dense = AddRows(operands[1].dense, operands[0], false);
  }
}

RowValue RowBuilder::Convert(const RowValue& x, DType dtype) const {
  if (x.dense.dtype() == dtype) return x;
  return Add(x.dense.graph(), Cast(x.dense, dtype).node(), {x});
}

Shape RowBuilder::CompactShape() const { return WithRows(shape_, sparsity_->rows.shape()[0]); }

Value RowBuilder::RealRows(const RowValue& x, double spare) const {
  const Value compact = x.compact.value();
  const Value position =
      Iota(compact.graph(), WithRows(Shape(shape_.size(), 1), compact.shape()[0]));
  const Value is_real = Apply(kLess, position, Cast(sparsity_->count, DType::kInt64));
  return Select(is_real, compact, FullLike(compact, spare));
}

// Adding -0 changes no bit of anything.
Value RowBuilder::AddRows(Value base, const RowValue& x, bool negated) const {
  const Value updates = negated ? -RealRows(x) : RealRows(x, -0.0);
  return Scatter(Combiner::kSum, base, sparsity_->rows, updates);
}

Value RowBuilder::ReduceCompact(Combiner combiner, const RowValue& x) const {
  const Value compact = x.compact.value();
  const Dims axes = AllAxes(compact);
  // There is a spare row, and the parameter has a row that it stands for.
  if (combiner != Combiner::kSum) return Reduce(combiner, compact, axes);

  const Value of_real_rows = Reduce(combiner, RealRows(x), axes);
  if (x.is_zero_elsewhere) return of_real_rows;
  Window last = {Dims(shape_.size(), 0), Dims(shape_.size(), 1)};
  last.starts[0] = compact.shape()[0] - 1;
  const Value of_other_row = Reduce(combiner, Slice(compact, last, WithRows(shape_, 1)), axes);
  const Value other_rows = static_cast<double>(shape_[0]) - sparsity_->count;
  return of_real_rows + of_other_row * Cast(other_rows, compact.dtype());
}

}  // namespace gradwire

#include "core/autodiff/reverse.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/autodiff/elementwise_rules.h"
#include "core/base/math.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

using enum Elementwise;

// What a value's users have sent back so far. Slices and gathers touch little of the value, so
// theirs are kept apart and land in one buffer: n slices then cost their own size, not n wholes.
struct Contributions {
  struct Rows {
    Value index;
    Value updates;
  };

  std::optional<Value> dense;
  std::vector<Value> pieces;
  std::vector<Window> windows;
  std::vector<Rows> rows;
};

Value Total(Contributions parts, Value of) {
  std::optional<Value> total = parts.dense;
  if (!parts.pieces.empty()) {
    if (total) {
      parts.pieces.insert(parts.pieces.begin(), *total);
      parts.windows.insert(parts.windows.begin(), {Dims(of.rank(), 0), Dims(of.rank(), 1)});
    }
    total = Assemble(of.shape(), parts.pieces, std::move(parts.windows));
  }
  Value sum = total ? *total : Full(of.graph(), {ComputeType(of.dtype()), of.shape()}, 0.0);
  for (const auto& [index, updates] : parts.rows) {
    sum = Scatter(Combiner::kSum, sum, index, updates);
  }
  return sum;
}

Value SumOverBroadcastAxes(Value cotangent, const Shape& shape) {
  Dims axes;
  for (int axis = 0; axis < cotangent.rank(); ++axis) {
    if (shape[axis] != cotangent.shape()[axis]) axes.push_back(axis);
  }
  return Reduce(Combiner::kSum, cotangent, axes);
}

Dims Inverse(const Dims& permutation) {
  Dims inverse(permutation.size());
  for (int axis = 0; axis < Count(permutation); ++axis) inverse[permutation[axis]] = axis;
  return inverse;
}

Value SwapLastAxes(Value x) {
  Dims permutation(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) permutation[axis] = axis;
  std::swap(permutation[x.rank() - 2], permutation[x.rank() - 1]);
  return Transpose(x, permutation);
}

// Whether x is the extreme that a max or min chose. A NaN always is.
Value Wins(Value x, Value extreme) {
  return Apply(kOr, Apply(kEqual, x, extreme), Apply(kNotEqual, x, x));
}

Value OnlyWhere(Value condition, Value x) { return Select(condition, x, FullLike(x, 0)); }

// Counted in int64, since a float32 count stops being exact at 2^24.
Value AsCount(Value flags) { return Cast(flags, DType::kInt64); }

// For each element, the product of the others. Zeros are counted, not divided by. The one other
// zero appears as itself and not as 0, which keeps second derivatives right.
Value ProductOfOthers(Value narrow, const Dims& axes) {
  // In float64, so that a float32 product which overflows doesn't spoil factors that fit.
  const Value x = Cast(narrow, DType::kFloat64);
  const Value is_zero = Apply(kEqual, x, 0);
  const Value factors = Select(is_zero, FullLike(x, 1), x);
  const Value other_factors = Reduce(Combiner::kProduct, factors, axes) / factors;
  const auto sum_of_others = [&](Value each) { return Reduce(Combiner::kSum, each, axes) - each; };
  const Value other_zero_count = sum_of_others(AsCount(is_zero));
  const Value other_zeros =
      Select(Apply(kEqual, other_zero_count, 0), FullLike(x, 1),
             OnlyWhere(Apply(kEqual, other_zero_count, 1), sum_of_others(OnlyWhere(is_zero, x))));
  return Cast(other_factors * other_zeros, narrow.dtype());
}

Value ReducePartial(Value cotangent, Value y) {
  const Value x = y.operand(0);
  const Dims& axes = y.node().axes;
  if (y.node().combiner == Combiner::kSum) return BroadcastTo(cotangent, x.shape());
  if (y.node().combiner == Combiner::kProduct) {
    return Apply(kChain, cotangent, ProductOfOthers(x, axes));
  }
  const Value wins = Wins(x, y);
  return OnlyWhere(wins, cotangent / Cast(Reduce(Combiner::kSum, AsCount(wins), axes), x.dtype()));
}

Value ScatterPartial(Value cotangent, Value y, bool by_base) {
  const Value index = y.operand(1);
  if (y.node().combiner == Combiner::kSum) return by_base ? cotangent : Gather(cotangent, index);
  const Value base_wins = Wins(y.operand(0), y);
  const Value update_wins = Wins(y.operand(2), Gather(y, index));
  const Value winners = Scatter(Combiner::kSum, AsCount(base_wins), index, AsCount(update_wins));
  const Value share = cotangent / Cast(winners, y.dtype());
  return by_base ? OnlyWhere(base_wins, share) : OnlyWhere(update_wins, Gather(share, index));
}

// The cotangent of y's operand at `position`, for the primitives that reach all of it.
Value DensePartial(Value cotangent, Value y, int position) {
  const Node& node = y.node();
  const Value x = y.operand(position);
  switch (node.op) {
    case Op::kBroadcast: return SumOverBroadcastAxes(cotangent, x.shape());
    case Op::kReshape: return Reshape(cotangent, x.shape());
    case Op::kTranspose: return Transpose(cotangent, Inverse(node.axes));
    case Op::kAssemble: return Slice(cotangent, node.windows[position], x.shape());
    case Op::kReduce: return ReducePartial(cotangent, y);
    case Op::kScatter: return ScatterPartial(cotangent, y, position == 0);
    case Op::kMatmul:
      return position == 0 ? Matmul(cotangent, SwapLastAxes(y.operand(1)))
                           : Matmul(SwapLastAxes(y.operand(0)), cotangent);
    default: return Cast(TimesPartial(cotangent, y, position), ComputeType(x.dtype()));
  }
}

void SendBack(Value cotangent, Value y, int position, Contributions& to) {
  if (y.node().op == Op::kSlice) {
    to.pieces.push_back(cotangent);
    to.windows.push_back(y.node().windows[0]);
  } else if (y.node().op == Op::kGather) {
    to.rows.push_back({y.operand(1), cotangent});
  } else {
    const Value partial = DensePartial(cotangent, y, position);
    to.dense = to.dense ? *to.dense + partial : partial;
  }
}

// Marks the nodes that change smoothly with `by`.
std::vector<bool> Dependents(const Graph& graph, absl::Span<const Value> by) {
  std::vector<bool> depends(graph.size());
  for (const Value value : by) depends[value.id()] = true;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    if (!IsFloat(node.type.dtype) || node.Is(kStopGradient)) continue;
    for (const NodeId operand : node.operands) {
      if (depends[operand]) depends[id] = true;
    }
  }
  return depends;
}

}  // namespace

std::vector<std::optional<Value>> Gradients(Value output, Value cotangent,
                                            absl::Span<const Value> by) {
  Graph& graph = output.graph();
  const std::vector<bool> depends = Dependents(graph, by);
  std::vector<std::optional<Value>> totals(graph.size());
  absl::flat_hash_map<NodeId, Contributions> pending;
  if (depends[output.id()]) pending[output.id()].dense = cotangent;

  for (NodeId id = output.id(); id >= 0; --id) {
    auto arrived = pending.extract(id);
    if (arrived.empty()) continue;
    const Value y(&graph, id);
    const Value total = Total(std::move(arrived.mapped()), y);
    totals[id] = total;
    if (y.node().Is(kStopGradient)) continue;
    for (int position = 0; position < Count(y.node().operands); ++position) {
      const NodeId operand = y.node().operands[position];
      if (depends[operand]) SendBack(total, y, position, pending[operand]);
    }
  }

  std::vector<std::optional<Value>> gradients;
  gradients.reserve(by.size());
  for (const Value value : by) gradients.push_back(totals[value.id()]);
  return gradients;
}

}  // namespace gradwire

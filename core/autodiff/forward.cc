#include "core/autodiff/forward.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/inlined_vector.h"
#include "core/autodiff/elementwise_rules.h"
#include "core/autodiff/marks.h"
#include "core/autodiff/reduction_rules.h"
#include "core/base/math.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

using enum Elementwise;

// One for each operand, of which at least one is present.
using OperandTangents = absl::InlinedVector<std::optional<Value>, 3>;

Value OrZeros(const std::optional<Value>& tangent, Value of) {
  return tangent ? *tangent : Full(of.graph(), {ComputeType(of.dtype()), of.shape()}, 0.0);
}

void AddTo(std::optional<Value>& sum, Value term) { sum = sum ? *sum + term : term; }

Value ElementwiseTangent(Value y, const OperandTangents& tangents) {
  if (AsHook(y)) return *tangents[1];
  if (y.node().Is(kSelect)) {
    return Select(y.operand(0), OrZeros(tangents[1], y), OrZeros(tangents[2], y));
  }
  std::optional<Value> sum;
  for (int position = 0; position < Count(tangents); ++position) {
    if (tangents[position]) AddTo(sum, TimesPartial(*tangents[position], y, position));
  }
  return Cast(*sum, ComputeType(y.dtype()));
}

Value AssembleTangent(Value y, const OperandTangents& tangents) {
  std::vector<Value> pieces;
  std::vector<Window> windows;
  for (int i = 0; i < Count(tangents); ++i) {
    if (!tangents[i]) continue;
    pieces.push_back(*tangents[i]);
    windows.push_back(y.node().windows[i]);
  }
  return Assemble(y.shape(), pieces, std::move(windows));
}

Value ReduceTangent(Value y, Value tangent) {
  const Value x = y.operand(0);
  const auto sum = [&](Value each) { return Reduce(Combiner::kSum, each, y.node().axes); };
  if (y.node().combiner == Combiner::kSum) return sum(tangent);
  if (y.node().combiner == Combiner::kProduct) {
    return sum(Apply(kChain, tangent, ProductOfOthers(x, y.node().axes)));
  }
  const Ties ties = TiesOfReduce(y);
  return sum(OnlyWhere(ties.wins, tangent)) / ties.count;
}

Value ScatterTangent(Value y, const OperandTangents& tangents) {
  const Value base = OrZeros(tangents[0], y);
  const Value index = y.operand(1);
  const auto add = [&](Value to, Value updates) {
    return Scatter(Combiner::kSum, to, index, updates);
  };
  if (y.node().combiner == Combiner::kSum) return tangents[2] ? add(base, *tangents[2]) : base;
  const ScatterTies ties = TiesOfScatter(y);
  const Value updates = OrZeros(tangents[2], y.operand(2));
  return add(OnlyWhere(ties.base_wins, base), OnlyWhere(ties.update_wins, updates)) / ties.count;
}

Value MatmulTangent(Value y, const OperandTangents& tangents) {
  std::optional<Value> sum;
  if (tangents[0]) AddTo(sum, Matmul(*tangents[0], y.operand(1)));
  if (tangents[1]) AddTo(sum, Matmul(y.operand(0), *tangents[1]));
  return *sum;
}

Value TangentOf(Value y, const OperandTangents& tangents) {
  const Node& node = y.node();
  switch (node.op) {
    case Op::kBroadcast: return BroadcastTo(*tangents[0], y.shape());
    case Op::kReshape: return Reshape(*tangents[0], y.shape());
    case Op::kTranspose: return Transpose(*tangents[0], node.axes);
    case Op::kSlice: return Slice(*tangents[0], node.windows[0], y.shape());
    case Op::kAssemble: return AssembleTangent(y, tangents);
    case Op::kReduce: return ReduceTangent(y, *tangents[0]);
    case Op::kGather: return Gather(*tangents[0], y.operand(1));
    case Op::kScatter: return ScatterTangent(y, tangents);
    case Op::kMatmul: return MatmulTangent(y, tangents);
    default: return ElementwiseTangent(y, tangents);
  }
}

}  // namespace

std::vector<std::optional<Value>> Tangents(absl::Span<const Value> outputs,
                                           absl::Span<const Seed> seeds, Lineage* lineage) {
  if (outputs.empty()) return {};
  Graph& graph = outputs[0].graph();
  const std::vector<bool> live = LiveNodes(graph, outputs);
  std::vector<std::optional<Value>> tangents(graph.size());
  for (const auto& [of, tangent] : seeds) AddTo(tangents[of.id()], tangent);

  for (NodeId id = 0; id < Count(live); ++id) {
    if (!live[id]) continue;
    const Node& node = graph.node(id);
    OperandTangents arriving(node.operands.size());
    for (int position = 0; position < Count(arriving); ++position) {
      if (CarriesDerivatives(node, position))
        arriving[position] = tangents[node.operands[position]];
    }
    if (absl::c_any_of(arriving, [](const auto& each) { return each.has_value(); })) {
      const Lineage::Recording recording(lineage, {&graph, id}, Lineage::Pass::kTangent);
      AddTo(tangents[id], TangentOf({&graph, id}, arriving));
    }
  }

  std::vector<std::optional<Value>> results;
  results.reserve(outputs.size());
  for (const Value output : outputs) results.push_back(tangents[output.id()]);
  return results;
}

}  // namespace gradwire

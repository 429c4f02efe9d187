#include "core/autodiff/widen.h"

#include <optional>
#include <utility>

#include "core/autodiff/marks.h"
#include "core/base/math.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

// `wide` has the nodes before `y`.
Value Widened(Value y, absl::Span<const Value> wide) {
  if (const std::optional<Value> passed = Unmarked(y)) return wide[passed->id()];
  Node node = y.node();
  const DType dtype = IsFloat(y.dtype()) ? DType::kFloat64 : y.dtype();
  const bool is_data =
      node.op == Op::kInput || node.op == Op::kLiteral || node.Is(Elementwise::kUniform);
  if (is_data) return Cast(y, dtype);
  if (node.Is(Elementwise::kCast)) return Cast(wide[node.operands[0]], dtype);
  node.type.dtype = dtype;
  for (NodeId& operand : node.operands) operand = wide[operand].id();
  return y.graph().Add(std::move(node));
}

}  // namespace

std::vector<Value> Widen(absl::Span<const Value> outputs) {
  if (outputs.empty()) return {};
  Graph& graph = outputs[0].graph();
  const std::vector<bool> live = LiveNodes(graph, outputs);
  std::vector<Value> wide(live.size());
  for (NodeId id = 0; id < Count(live); ++id) {
    if (live[id]) wide[id] = Widened({&graph, id}, wide);
  }
  std::vector<Value> results;
  results.reserve(outputs.size());
  for (const Value output : outputs) results.push_back(wide[output.id()]);
  return results;
}

}  // namespace gradwire

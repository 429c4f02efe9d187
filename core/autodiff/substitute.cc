#include "core/autodiff/substitute.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "core/autodiff/marks.h"

namespace gradwire {

Value WithOperands(Value y, absl::FunctionRef<Value(NodeId)> value_of) {
  Node node = y.node();
  if (node.Is(Elementwise::kCopy)) return value_of(node.operands[0]);
  for (NodeId& operand : node.operands) operand = value_of(operand).id();
  if (const auto hook = AsHook(y)) node.index = value_of(hook->stand_in.id()).id();
  return y.graph().Add(std::move(node));
}

std::vector<Value> Substitute(absl::Span<const Value> outputs, Replacements replacements) {
  if (outputs.empty() || replacements.empty()) return {outputs.begin(), outputs.end()};
  Graph& graph = outputs[0].graph();
  NodeId first = graph.size();
  NodeId last = 0;
  for (const auto& [id, value] : replacements) first = std::min(first, id);
  for (const Value output : outputs) last = std::max(last, output.id());

  const auto is_replaced = [&](NodeId id) { return replacements.contains(id); };
  const auto value_of = [&](NodeId id) {
    return is_replaced(id) ? replacements.at(id) : Value(&graph, id);
  };
  for (NodeId id = first; id <= last; ++id) {
    if (is_replaced(id) || absl::c_none_of(graph.node(id).operands, is_replaced)) continue;
    replacements.emplace(id, WithOperands({&graph, id}, value_of));
  }

  std::vector<Value> results;
  results.reserve(outputs.size());
  for (const Value output : outputs) results.push_back(value_of(output.id()));
  return results;
}

}  // namespace gradwire

#include "core/compiler/in_place.h"

#include "absl/strings/str_cat.h"
#include "core/base/math.h"

namespace gradwire {
namespace {

void Require(bool condition, absl::string_view otherwise) {
  if (condition) return;
  throw GraphError(
      absl::InternalError(absl::StrCat("an output can't be written in place: ", otherwise)));
}

}  // namespace

std::vector<int> FindWrittenInputs(const Graph& graph, absl::Span<const Value> outputs,
                                   absl::Span<const int> in_place_outputs) {
  if (in_place_outputs.empty()) return {};
  const std::vector<bool> live = LiveNodes(graph, outputs);
  std::vector<int> uses(graph.size());
  for (const Value output : outputs) ++uses[output.id()];
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!live[id]) continue;
    const Node& node = graph.node(id);
    Require(!node.Is(Elementwise::kCheckIndex), "the graph checks an index");
    Require(node.op != Op::kMatmul, "the graph has a matmul");
    for (const NodeId operand : node.operands) ++uses[operand];
  }

  std::vector<int> inputs;
  for (const int output : in_place_outputs) {
    Require(output >= 0 && output < Count(outputs), "there is no such output");
    Value value = outputs[output];
    while (value.node().op == Op::kReshape) value = value.operand(0);
    Require(value.node().op == Op::kScatter && value.node().combiner == Combiner::kSum,
            "it is no scatter-add");
    do {
      value = value.operand(0);
      Require(uses[value.id()] == 1, "something else reads its base");
    } while (value.node().op == Op::kReshape);
    Require(value.node().op == Op::kInput, "its base is no input");
    inputs.push_back(value.node().index);
  }
  return inputs;
}

}  // namespace gradwire

#include "core/onnx/folding.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "core/base/math.h"
#include "core/language/limits.h"
#include "core/onnx/operators/operator.h"
#include "core/reference/evaluate.h"

namespace gradwire::onnx {
namespace {

void ChargeFor(const Graph& graph, absl::Span<const Value> outputs, language::Context& context) {
  const std::vector<bool> is_live = LiveNodes(graph, outputs);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    const int64_t count = is_live[id] ? node.type.element_count() : 0;
    context.Charge(1 + count);
    if (node.op != Op::kMatmul) continue;
    const int64_t terms = graph.node(node.operands[0]).type.shape.back();
    context.Charge(count * std::min(terms, language::kMaxSteps));
  }
}

}  // namespace

std::vector<HostTensor> EvaluateOnHost(const ModelNode& node,
                                       absl::Span<const Operand* const> operands, const Mode& mode,
                                       language::Context& context) {
  Graph graph;
  std::deque<Operand> copies;
  std::vector<const Operand*> own(operands.size());
  for (int i = 0; i < Count(operands); ++i) {
    if (operands[i] == nullptr) continue;
    const Tensor& tensor = operands[i]->tensor;
    if (node.op->RoleOf(i) == Role::kTypeOnly) {
      copies.push_back({.tensor = tensor.With(Full(graph, tensor.value.type(), 0.0))});
    } else {
      context.Charge(tensor.element_count());
      copies.push_back({Constant(graph, operands[i]->known.value()), operands[i]->known});
    }
    own[i] = &copies.back();
  }
  Operation operation(node, own, mode, context, graph);
  std::vector<Value> outputs;
  for (const Tensor& result : node.op->lower(operation)) outputs.push_back(ToStored(result));
  outputs.resize(node.outputs.size());
  ChargeFor(graph, outputs, context);
  auto results = reference::Evaluate(graph, outputs, {});
  if (!results.ok()) throw GraphError(results.status());
  return *std::move(results);
}

}  // namespace gradwire::onnx

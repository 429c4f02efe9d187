#include "core/autodiff/residuals.h"

#include "core/autodiff/marks.h"
#include "core/autodiff/reverse.h"
#include "core/base/math.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

// What `x` is a view, a mark or a widening of.
Value Origin(Value x) {
  while (true) {
    const bool widens =
        x.node().Is(Elementwise::kCast) && SizeBytes(x.operand(0).dtype()) <= SizeBytes(x.dtype());
    if (const std::optional<Value> passed = Unmarked(x)) {
      x = *passed;
    } else if (x.node().IsView() || widens) {
      x = x.operand(0);
    } else {
      return x;
    }
  }
}

}  // namespace

std::vector<Value> Residuals(absl::Span<const Value> outputs, absl::Span<const Value> by) {
  if (outputs.empty()) return {};
  Graph& graph = outputs[0].graph();
  const NodeId forward_size = graph.size();
  std::vector<Value> gradients;
  for (const Value output : outputs) {
    // Distinct, so that no node of the sweep is mistaken for an equal one of the forward pass.
    const Value cotangent =
        Distinct(Full(graph, {ComputeType(output.dtype()), output.shape()}, 1.0));
    for (const std::optional<Value>& gradient : Gradients(output, cotangent, by)) {
      if (gradient) gradients.push_back(*gradient);
    }
  }

  const std::vector<bool> live = LiveNodes(graph, gradients);
  std::vector<bool> is_kept(forward_size);
  for (NodeId id = forward_size; id < Count(live); ++id) {
    if (!live[id]) continue;
    for (const NodeId operand : graph.node(id).operands) {
      if (operand < forward_size) is_kept[Origin({&graph, operand}).id()] = true;
    }
  }
  std::vector<Value> residuals;
  for (NodeId id = 0; id < forward_size; ++id) {
    if (is_kept[id] && !graph.node(id).operands.empty()) residuals.emplace_back(&graph, id);
  }
  return residuals;
}

}  // namespace gradwire

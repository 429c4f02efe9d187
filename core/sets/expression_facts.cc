#include "core/sets/expression_facts.h"

#include <optional>

#include "absl/container/flat_hash_map.h"

namespace gradwire {
namespace {

// How often each node is a term of `sum`. Nothing unless that only adds up inputs.
std::optional<std::vector<double>> CountTerms(Value sum) {
  std::vector<double> counts(sum.graph().size());
  counts[sum.id()] = 1;
  for (NodeId id = sum.id(); id >= 0; --id) {
    const Node& node = sum.graph().node(id);
    const bool is_zero = node.op == Op::kFull && node.scalar.ToDouble(node.type.dtype) == 0;
    if (counts[id] == 0 || node.op == Op::kInput || is_zero) continue;
    if (!node.Is(Elementwise::kAdd) && !node.Is(Elementwise::kCast)) return std::nullopt;
    for (const NodeId operand : node.operands) counts[operand] += counts[id];
  }
  return counts;
}

}  // namespace

ExpressionFacts ExpressionFacts::Of(const EntryTrace& trace) {
  ExpressionFacts facts;
  absl::flat_hash_map<NodeId, std::string> weight_names;
  for (const auto& [name, value] : trace.links.weights) {
    facts.weights.insert(name);
    weight_names[value.id()] = name;
  }
  for (const SetLinks::Mean& mean : trace.links.means) {
    if (mean.value.id() == trace.outputs[0].id()) facts.form = Form::kMean;
    std::vector<std::string> names;
    names.reserve(mean.weights.size());
    for (const Value weight : mean.weights) names.push_back(weight_names.at(weight.id()));
    if (!names.empty()) facts.divisors.insert(std::move(names));
  }

  const auto counts = CountTerms(trace.outputs[0]);
  if (counts) facts.form = Form::kPlainSum;
  for (const auto& [name, value] : trace.inputs) {
    const double count = counts ? (*counts)[value.id()] : 1;
    if (count > 0) facts.uses[name] = count;
  }
  return facts;
}

void ExpressionFacts::Merge(const ExpressionFacts& other) {
  if (form != other.form || (form == Form::kPlainSum && uses != other.uses)) form = Form::kOther;
  uses.insert(other.uses.begin(), other.uses.end());
  weights.insert(other.weights.begin(), other.weights.end());
  divisors.insert(other.divisors.begin(), other.divisors.end());
}

}  // namespace gradwire

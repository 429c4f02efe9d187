#include "core/sets/expression_facts.h"

#include <algorithm>
#include <optional>

#include "absl/algorithm/container.h"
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

// The name of the weight that `x` is, through casts and broadcasts.
const std::string* WeightName(Value x, const EntryTrace& trace) {
  while (x.node().IsView() || x.node().Is(Elementwise::kCast)) x = x.operand(0);
  for (const auto& [name, weight] : trace.links.weights) {
    if (weight.id() == x.id()) return &name;
  }
  return nullptr;
}

// Whether `x` is from weighted_mean, or is `g / weight(g)`.
bool IsMean(Value x, const EntryTrace& trace) {
  for (const SetLinks::Mean& mean : trace.links.means) {
    if (mean.value.id() == x.id()) return true;
  }
  const std::string* set =
      x.node().Is(Elementwise::kDivide) ? WeightName(x.operand(1), trace) : nullptr;
  return set != nullptr && absl::c_any_of(trace.inputs, [&](const Trace::Input& input) {
           return input.name == *set && input.value.id() == x.operand(0).id();
         });
}

// Follows the result back, through the reductions over the set too, as far as any mean.
void FindMeans(const EntryTrace& trace, ExpressionFacts& facts) {
  Graph& graph = *trace.graph;
  std::vector<bool> is_read(graph.size());
  is_read[trace.outputs[0].id()] = true;
  auto reduction = trace.links.reductions.rbegin();
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (reduction != trace.links.reductions.rend() && reduction->result.id() == id) {
      for (const Value x : (reduction++)->operands)
        is_read[x.id()] = is_read[x.id()] || is_read[id];
    }
    if (!is_read[id]) continue;
    if (IsMean({&graph, id}, trace)) {
      ++facts.mean_count;
      continue;
    }
    for (const NodeId operand : graph.node(id).operands) is_read[operand] = true;
  }
  for (const auto& [name, value] : trace.inputs) {
    if (is_read[value.id()]) facts.read_outside_means.insert(name);
  }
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
    std::vector<std::string> names;
    names.reserve(mean.weights.size());
    for (const Value weight : mean.weights) names.push_back(weight_names.at(weight.id()));
    if (!names.empty()) facts.divisors.insert(std::move(names));
  }

  FindMeans(trace, facts);
  const auto counts = CountTerms(trace.outputs[0]);
  facts.is_plain_sum = counts.has_value();
  for (const auto& [name, value] : trace.inputs) {
    const double count = counts ? (*counts)[value.id()] : 1;
    if (count > 0) facts.uses[name] = count;
  }
  return facts;
}

void ExpressionFacts::Merge(const ExpressionFacts& other) {
  is_plain_sum = is_plain_sum && other.is_plain_sum && uses == other.uses;
  mean_count = std::max(mean_count, other.mean_count);
  read_outside_means.insert(other.read_outside_means.begin(), other.read_outside_means.end());
  uses.insert(other.uses.begin(), other.uses.end());
  weights.insert(other.weights.begin(), other.weights.end());
  divisors.insert(other.divisors.begin(), other.divisors.end());
}

}  // namespace gradwire

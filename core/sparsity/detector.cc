#include "core/sparsity/detector.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "core/graph/primitives.h"
#include "core/sparsity/column_sets.h"
#include "core/sparsity/dependence.h"
#include "core/sparsity/limits.h"

namespace gradwire::sparsity {
namespace {

using enum Elementwise;

// What a value is made from. Each kind may also use those before it.
enum class Origin : uint8_t { kNumbers, kConstantTensors, kIndices, kData };

std::vector<Origin> OriginsOf(const Graph& graph) {
  std::vector<Origin> origins(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    const bool is_uniform = node.op == Op::kFull || node.op == Op::kElementwise || node.IsView();
    Origin origin = is_uniform ? Origin::kNumbers : Origin::kConstantTensors;
    for (const NodeId operand : node.operands) origin = std::max(origin, origins[operand]);
    if (node.op == Op::kInput) origin = Origin::kData;
    origins[id] = node.Is(kCheckIndex) ? std::min(origin, Origin::kIndices) : origin;
  }
  return origins;
}

bool IsFlat(const Node& node) {
  return !IsFloat(node.type.dtype) || node.Is(kStopGradient) || node.Is(kSign) || node.Is(kFloor) ||
         node.Is(kCeil) || node.Is(kRound) || node.Is(kFloorDivide);
}

// Marks the nodes on the differentiable paths from the variables to the output.
std::vector<bool> NodesBetween(absl::Span<const Variable> variables, Value output) {
  const Graph& graph = output.graph();
  std::vector<bool> depends(graph.size());
  for (const Variable& variable : variables) depends[variable.value.id()] = true;
  for (NodeId id = 0; id <= output.id(); ++id) {
    if (IsFlat(graph.node(id))) continue;
    for (const NodeId operand : graph.node(id).operands) {
      if (depends[operand]) depends[id] = true;
    }
  }
  std::vector<bool> between(graph.size());
  between[output.id()] = depends[output.id()];
  for (NodeId id = output.id(); id >= 0; --id) {
    if (!between[id]) continue;
    for (const NodeId operand : graph.node(id).operands) between[operand] = depends[operand];
  }
  return between;
}

// Whether `x` is bools made into numbers, as `eye` and `one_hot` are.
bool IsMask(Value x) {
  while (x.node().IsView() || x.node().Is(kCast)) x = x.operand(0);
  return x.dtype() == DType::kBool;
}

// The operand of `value` that says which of the others' elements count, if one does.
std::optional<Value> GuidingOperand(Value value, absl::Span<const Origin> origins) {
  const Node& node = value.node();
  if (node.op == Op::kGather || node.op == Op::kScatter) return value.operand(1);
  if (node.Is(kSelect) && origins[node.operands[0]] != Origin::kData) return value.operand(0);

  const bool is_chain = node.Is(kChain) || node.Is(kChainDivide);
  if (!is_chain && !node.Is(kMultiply) && node.op != Op::kMatmul) return std::nullopt;
  for (const int position : {0, 1}) {
    const Value factor = value.operand(position);
    const Origin origin = origins[factor.id()];
    if (origin != Origin::kConstantTensors && origin != Origin::kIndices) continue;
    // The zeros of a matrix, a cotangent or a mask are meant. Those of a coefficient just happen.
    const bool is_cotangent = is_chain && position == 0;
    if (node.op == Op::kMatmul || is_cotangent || (IsMask(factor) && !node.Is(kChainDivide))) {
      return factor;
    }
  }
  return std::nullopt;
}

absl::Status CheckTraceable(Value value) {
  if (value.element_count() <= kMaxTracedElements) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the graph has a value of shape ", ShapeToString(value.shape()),
                   ", and a pattern is detected only through values of at most ",
                   kMaxTracedElements, " elements: give the pattern"));
}

absl::StatusOr<Pattern> PatternOf(const std::vector<SetId>& rows, const ColumnSets& sets,
                                  int32_t column_count) {
  int64_t entry_count = 0;
  for (const SetId row : rows) entry_count += Count(sets[row]);
  GW_RETURN_IF_ERROR(CheckSize(Count(rows), column_count, entry_count));
  Pattern pattern = {.column_count = column_count};
  pattern.offsets.reserve(rows.size() + 1);
  pattern.columns.reserve(entry_count);
  for (const SetId row : rows) {
    pattern.columns.insert(pattern.columns.end(), sets[row].begin(), sets[row].end());
    pattern.offsets.push_back(pattern.entry_count());
  }
  return pattern;
}

}  // namespace

absl::StatusOr<Detector> Detector::Create(Value output, std::vector<Variable> variables,
                                          int64_t column_count) {
  GW_RETURN_IF_ERROR(CheckSize(output.element_count(), column_count, /*entry_count=*/0));
  const std::vector<Origin> origins = OriginsOf(output.graph());
  const std::vector<bool> between = NodesBetween(variables, output);
  Detector detector(output, std::move(variables), static_cast<int32_t>(column_count));
  absl::flat_hash_map<NodeId, int> guide_numbers;
  for (NodeId id = 0; id <= output.id(); ++id) {
    const Value value(&output.graph(), id);
    if (!between[id] || value.node().op == Op::kInput) continue;
    GW_RETURN_IF_ERROR(CheckTraceable(value));
    Step& step = detector.steps_.emplace_back(Step{value});
    const std::optional<Value> operand = GuidingOperand(value, origins);
    if (!operand) continue;
    GW_RETURN_IF_ERROR(CheckTraceable(*operand));
    const auto [found, is_new] = guide_numbers.emplace(operand->id(), Count(detector.guides_));
    step.guide = found->second;
    if (!is_new) continue;
    detector.guides_.push_back({IsFloat(operand->dtype()) ? Cast(*operand, DType::kBool) : *operand,
                                origins[operand->id()] >= Origin::kIndices});
  }
  return detector;
}

absl::StatusOr<Pattern> Detector::Detect(absl::Span<const HostTensor> guides) const {
  return CatchErrors([&] { return Follow(guides); });
}

absl::StatusOr<Pattern> Detector::Follow(absl::Span<const HostTensor> guides) const {
  std::vector<Dependence> found(output_.graph().size());
  for (const auto& [value, first_column] : variables_) {
    std::vector<SetId> own(value.element_count());
    std::iota(own.begin(), own.end(), ColumnSets::Only(first_column));
    found[value.id()] = std::make_shared<const std::vector<SetId>>(std::move(own));
  }
  std::vector<int> uses(found.size());
  for (const Step& step : steps_) {
    for (const NodeId operand : step.value.node().operands) ++uses[operand];
  }

  ColumnSets sets(column_count_);
  for (const auto& [value, guide] : steps_) {
    std::vector<Dependence> operands;
    bool depends = false;
    for (const NodeId operand : value.node().operands) {
      depends |= operands.emplace_back(found[operand]) != nullptr;
      if (--uses[operand] == 0) found[operand] = nullptr;
    }
    if (!depends) continue;
    found[value.id()] =
        DependenceOf(value, operands, guide == kNoGuide ? nullptr : &guides[guide], sets);
  }
  if (const Dependence& rows = found[output_.id()]) return PatternOf(*rows, sets, column_count_);
  return Pattern{column_count_, std::vector<int32_t>(output_.element_count() + 1)};
}

}  // namespace gradwire::sparsity

#include "core/engine/bound_expression.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/engine/table_run.h"

namespace gradwire {
namespace {

using Set = BoundExpression::Set;

absl::Status CheckOperands(absl::Span<const Operand> operands) {
  if (operands.size() > kMaxOperands) {
    return Failure(Reason::kLimitExceeded, "an expression may have at most ", kMaxOperands,
                   " operands");
  }
  absl::flat_hash_set<absl::string_view> names;
  for (const Operand& operand : operands) {
    if (operand.name.empty()) return InvalidRequest("an operand has no name");
    GW_RETURN_IF_ERROR(CheckName(operand.name));
    if (!names.insert(operand.name).second) {
      return InvalidRequest("two operands are named ", Quote(operand.name));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Set>> GatherSets(absl::Span<const Operand> operands,
                                            const std::optional<AnySet>& into) {
  std::vector<Set> sets;
  for (const Operand& operand : operands) {
    if (const auto* set = std::get_if<AnySet>(&operand.value)) sets.push_back({operand.name, *set});
  }
  if (sets.empty()) return InvalidRequest("at least one operand must be a set");

  auto first = absl::c_find_if(sets, [&](const Set& each) {
    return into ? each.set == *into : std::holds_alternative<GradientsRef>(each.set);
  });
  if (first != sets.end()) {
    std::rotate(sets.begin(), first, first + 1);
  } else if (into) {
    sets.insert(sets.begin(), {.name = "into", .set = *into, .is_operand = false});
  }

  // A set under two names is read once, so that both see one version.
  absl::flat_hash_map<const SharedObject*, const Set*> earlier;
  for (Set& set : sets) {
    const auto [known, is_new] = earlier.emplace(ObjectOf(set.set).get(), &set);
    set.snapshot = is_new ? SetSnapshot::Of(set.set) : known->second->snapshot;
  }
  return sets;
}

void BindOperands(absl::Span<const Operand> operands, absl::Span<const Set> sets,
                  TableStage& stage) {
  for (int column = 0; column < Count(sets); ++column) {
    if (!sets[column].is_operand) continue;
    TableStage::Input input = {sets[column].name, column};
    // CheckWeights refuses an expression that would read the stand-in.
    if (const auto& state = sets[column].snapshot.gradients) {
      input.weight = state->contributions.weight.value_or(0);
    }
    stage.inputs.push_back(input);
  }
  stage.constants.resize(1);
  for (const auto& [name, value] : operands) {
    if (const auto* number = std::get_if<double>(&value)) {
      stage.numbers.push_back({name, {*number}});
    } else if (const auto* constant = std::get_if<Constant>(&value)) {
      stage.constants[0].emplace(name, *constant);
    }
  }
}

TableRow RowOf(const Schema::Entry& parameter, const Alignment::Row& aligned,
               absl::Span<const Set> sets) {
  TableRow row = {.name = parameter.name, .type = parameter.type};
  for (int i = 0; i < Count(sets); ++i) {
    const bool is_read = sets[i].is_operand && aligned.places[i] != Alignment::kLacking;
    row.cells.push_back(is_read ? sets[i].snapshot.CellAt(aligned.places[i])
                                : Cell{.dtype = ComputeType(parameter.type.dtype)});
  }
  return row;
}

void AddRows(BoundExpression::Absent absent, BoundExpression& bound) {
  const auto is_gradient = [](const Set& set) { return set.is_operand && set.snapshot.gradients; };
  const bool needs_gradient =
      absent == BoundExpression::Absent::kSkip && absl::c_any_of(bound.sets, is_gradient);
  TableRow placeholder = {.cells = decltype(TableRow::cells)(bound.sets.size())};
  for (const Alignment::Row& aligned : bound.alignment.rows) {
    TableRow row = RowOf((*bound.alignment.schema)[aligned.position], aligned, bound.sets);
    bool is_present = false;
    for (int i = 0; i < Count(bound.sets); ++i) {
      if (!needs_gradient || is_gradient(bound.sets[i]))
        is_present |= row.cells[i].entry.is_present();
    }
    if (is_present) {
      bound.table.rows.push_back(std::move(row));
      bound.positions.push_back(aligned.position);
    } else if (placeholder.name.empty()) {
      placeholder = std::move(row);
    }
  }
  placeholder.is_placeholder = true;
  if (bound.table.rows.empty()) bound.table.rows.push_back(std::move(placeholder));
}

}  // namespace

absl::StatusOr<BoundExpression> BoundExpression::Create(Engine& engine,
                                                        const SetExpression& expression,
                                                        const std::optional<AnySet>& into,
                                                        Absent absent, CallStats& stats) {
  GW_RETURN_IF_ERROR(CheckOperands(expression.operands));
  BoundExpression bound;
  GW_ASSIGN_OR_RETURN(TableStage stage, StageOf(engine, expression.text, stats));
  GW_ASSIGN_OR_RETURN(bound.sets, GatherSets(expression.operands, into));
  BindOperands(expression.operands, bound.sets, stage);
  bound.table.stages.push_back(std::move(stage));

  std::vector<NamedSchema> schemas;
  schemas.reserve(bound.sets.size());
  for (const Set& set : bound.sets) schemas.push_back({set.name, set.snapshot.schema});
  GW_ASSIGN_OR_RETURN(bound.alignment, Align(schemas, expression.alignment));
  AddRows(absent, bound);
  return bound;
}

const Set* BoundExpression::FindSet(absl::string_view name) const {
  const auto found =
      absl::c_find_if(sets, [&](const Set& set) { return set.is_operand && set.name == name; });
  return found == sets.end() ? nullptr : &*found;
}

absl::Status BoundExpression::CheckWeights(const ExpressionFacts& facts) const {
  const auto contributions_of = [&](const std::string& name) {
    return FindSet(name)->snapshot.gradients->contributions;
  };
  for (const std::string& name : facts.weights) {
    GW_RETURN_IF_ERROR(contributions_of(name).CheckHasWeight(Quote(name)));
  }
  for (const std::vector<std::string>& names : facts.divisors) {
    Contributions total;
    for (const std::string& name : names) total += contributions_of(name);
    GW_RETURN_IF_ERROR(total.Divisor().status());
  }
  return absl::OkStatus();
}

}  // namespace gradwire

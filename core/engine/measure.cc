#include <utility>

#include "core/base/status.h"
#include "core/engine/algebra.h"
#include "core/engine/errors.h"
#include "core/engine/table_run.h"

namespace gradwire {

absl::StatusOr<Measured> Measure(Engine& engine, const SetExpression& expression,
                                 const MeasureOptions& options, CallStats& stats) {
  using Absent = BoundExpression::Absent;
  GW_RETURN_IF_ERROR(CheckOutputNames(options.outputs));
  GW_ASSIGN_OR_RETURN(
      BoundExpression bound,
      BoundExpression::Create(engine, expression, std::nullopt,
                              options.per_parameter ? Absent::kSkip : Absent::kAsZeros, stats));
  Table& table = bound.table;
  const auto form = options.per_parameter ? TableResult::Form::kByRow : TableResult::Form::kWhole;
  for (const absl::string_view name : options.outputs.empty() ? Names{""} : options.outputs) {
    const int column = Count(bound.sets) + Count(table.results);
    table.stages[0].outputs.push_back({.name = name, .column = column, .is_entry = false});
    table.results.push_back({column, form, name});
  }
  GW_ASSIGN_OR_RETURN(const TableRun run, TableRun::Prepare(engine, table, stats));
  GW_RETURN_IF_ERROR(bound.CheckWeights(run.facts(0)));

  Measured measured;
  ReplyBudget budget = options.budget;
  for (int i = 0; i < Count(table.results); ++i) {
    measured.tensors.push_back(
        {options.outputs.empty() ? "result" : std::string(options.outputs[i])});
    budget.Spend(measured.tensors[i].name, run.type_of(i));
  }
  for (int i = 0; options.per_parameter && i < Count(bound.positions); ++i) {
    budget.Spend(measured.names.emplace_back(table.rows[i].name));
  }
  GW_RETURN_IF_ERROR(budget.Check());

  if (options.per_parameter && bound.positions.empty()) {
    for (FetchedTensor& each : measured.tensors) each.tensor = {.type = {DType::kFloat64, {0}}};
    return measured;
  }
  GW_ASSIGN_OR_RETURN(std::vector<TableValue> values, run.Run(stats));
  for (int i = 0; i < Count(values); ++i) measured.tensors[i].tensor = std::move(values[i].tensor);
  return measured;
}

}  // namespace gradwire

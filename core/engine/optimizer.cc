#include "core/engine/optimizer.h"

#include <utility>

#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/engine/table_run.h"

namespace gradwire {
namespace {

// Finds a custom rule's mistakes now, and not at the first step.
absl::Status CheckRule(const UpdateRule& rule, const Schema& schema,
                       const ParameterState& parameters, const OptimizerState& histories) {
  Table table;
  for (int i = 0; i < schema.size(); ++i) {
    if (!parameters.trainable[i]) continue;
    table.rows.push_back(RowOfStep(rule, schema, i, parameters.buffers[i], {}, histories[i]));
  }
  if (table.rows.empty()) return absl::OkStatus();
  GW_ASSIGN_OR_RETURN(table.stages.emplace_back(), rule.StageFor(table.rows, {1}, {}));
  return WithReason(BuildTableGraph(table, TableLayout(table)).status(), Reason::kInvalidGraph);
}

// With its state there from the start, the first step has the same plan as all the others. Equal
// zeros share one buffer.
absl::Status FillState(Engine& engine, const UpdateRule& rule, const Schema& schema,
                       const ParameterState& parameters, OptimizerState& histories,
                       CallStats& stats) {
  Table zeros = {.results = {{.form = TableResult::Form::kDense}}};
  Table masters = zeros;
  std::vector<BufferRef*> zero_places;
  std::vector<BufferRef*> master_places;
  for (int i = 0; i < schema.size(); ++i) {
    if (!parameters.trainable[i]) continue;
    const auto& [name, type] = schema[i];
    ParameterHistory& history = histories[i];
    for (int j = 0; j < Count(history.state); ++j) {
      if (!rule.UsesState(rule.GroupOf(i), j)) continue;
      zeros.rows.push_back({name, type, {{.dtype = ComputeType(type.dtype)}}});
      zero_places.push_back(&history.state[j]);
    }
    if (!NeedsMaster(type)) continue;
    masters.rows.push_back({name, type, {{type.dtype, {parameters.buffers[i]}}}});
    master_places.push_back(&history.master);
    history.rounded = parameters.buffers[i];
  }

  const auto fill = [&](const Table& table, absl::Span<BufferRef* const> places) -> absl::Status {
    if (places.empty()) return absl::OkStatus();
    GW_ASSIGN_OR_RETURN(const std::vector<TableValue> values, RunTable(engine, table, stats));
    for (int i = 0; i < Count(places); ++i) *places[i] = values[0].entries[i].values;
    return absl::OkStatus();
  };
  GW_RETURN_IF_ERROR(fill(zeros, zero_places));
  return fill(masters, master_places);
}

}  // namespace

absl::StatusOr<OptimizerRef> Optimizer::Create(Engine& engine, ParametersRef parameters,
                                               RuleDefinition definition, CallStats& stats) {
  const Schema& schema = *parameters->schema();
  GW_ASSIGN_OR_RETURN(UpdateRule rule,
                      UpdateRule::Create(engine, std::move(definition), schema, stats));
  OptimizerState histories(schema.size());
  for (ParameterHistory& history : histories) history.state.resize(rule.state_names().size());
  const auto values = parameters->Snapshot();
  if (!rule.is_built_in()) GW_RETURN_IF_ERROR(CheckRule(rule, schema, *values, histories));
  GW_RETURN_IF_ERROR(FillState(engine, rule, schema, *values, histories, stats));
  return std::make_shared<Optimizer>(std::move(parameters), std::move(rule), std::move(histories));
}

TableRow RowOfStep(const UpdateRule& rule, const Schema& schema, int position,
                   const BufferRef& parameter, Entry gradient, const ParameterHistory& history) {
  const auto& [name, type] = schema[position];
  const DType wide = ComputeType(type.dtype);
  TableRow row = {.name = name, .type = type, .group = rule.GroupOf(position)};
  row.cells.push_back(history.HasMasterOf(parameter) ? Cell{wide, {history.master}}
                                                     : Cell{type.dtype, {parameter}});
  row.cells.push_back({wide, std::move(gradient)});
  for (const BufferRef& state : history.state) row.cells.push_back({wide, {state}});
  return row;
}

}  // namespace gradwire

#include "core/engine/table_run.h"

#include <string>
#include <utility>
#include <variant>

#include "core/base/math.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/engine/plan_key.h"
#include "core/engine/tensors.h"

namespace gradwire {
namespace {

void AddToKey(const TableStage& stage, PlanKey& key) {
  key.Add(stage.program_id, stage.inputs.size(), stage.numbers.size(), stage.constants.size(),
          stage.outputs.size());
  for (const auto& [name, column, weight] : stage.inputs) key.Add(name, column, weight.has_value());
  for (const auto& [name, values, by] : stage.numbers) key.Add(name, values.size(), by);
  for (const auto& [name, column, is_entry] : stage.outputs) key.Add(name, column, is_entry);
  for (const auto& constants : stage.constants) key.Add(constants);
}

PlanKey KeyOf(const Table& table, const TableLayout& layout) {
  PlanKey key;
  key.Add(table.stages.size(), table.results.size(), table.rows[0].cells.size(),
          table.veto_column.value_or(-1), table.deterministic);
  for (const TableStage& stage : table.stages) AddToKey(stage, key);
  for (const TableResult& result : table.results) key.Add(result.column, result.form);
  for (int i = 0; i < Count(table.rows); ++i) {
    const TableRow& row = table.rows[i];
    const TableLayout::Row& placed = layout.rows[i];
    key.Add(row.type, row.group, row.may_overwrite, row.is_placeholder,
            placed.compact == nullptr ? TableLayout::kNone : placed.compact->capacity);
    for (int j = 0; j < Count(row.cells); ++j) {
      const Entry& entry = row.cells[j].entry;
      key.Add(row.cells[j].dtype, entry.is_present(), static_cast<uint8_t>(placed.cells[j].size()));
      for (const auto [capacity, positions_at] : placed.cells[j]) key.Add(capacity, positions_at);
    }
  }
  return key;
}

absl::StatusOr<std::shared_ptr<const TablePlan>> PlanTable(Engine& engine, const Table& table,
                                                           const TableLayout& layout,
                                                           CallStats& stats) {
  auto built = BuildTableGraph(table, layout);
  if (!built.ok()) return WithReason(built.status(), Reason::kInvalidGraph);
  TablePlan plan = {.wiring = std::move(built->wiring)};
  if (!built->outputs.empty()) {
    CompileOptions options = engine.device().compile_options();
    options.batches_kernels = true;
    options.in_place_outputs = std::move(built->in_place_outputs);
    GW_ASSIGN_OR_RETURN(plan.executable,
                        engine.Load(*built->graph, built->outputs, options,
                                    {.deterministic = table.deterministic}, stats));
  }
  return std::make_shared<const TablePlan>(std::move(plan));
}

}  // namespace

int64_t TablePlan::footprint_bytes() const {
  size_t size_bytes = sizeof(TablePlan) + wiring.output_types.size() * sizeof(TensorType);
  for (const auto& sources : wiring.sources) size_bytes += sources.size() * sizeof(EntrySource);
  return static_cast<int64_t>(size_bytes) + (executable ? executable->footprint_bytes() : 0);
}

absl::StatusOr<TableRun> TableRun::Prepare(Engine& engine, const Table& table, CallStats& stats) {
  TableRun run(table);
  GW_ASSIGN_OR_RETURN(run.plan_,
                      engine.table_plans().Get(KeyOf(table, run.layout_).bytes(), stats, [&] {
                        return PlanTable(engine, table, run.layout_, stats);
                      }));
  return run;
}

const TensorType& TableRun::type_of(int result) const {
  return plan_->wiring.output_types[plan_->wiring.sources[result][0].index];
}

absl::StatusOr<std::vector<TableValue>> TableRun::Run(CallStats& stats) const {
  const TableWiring& wiring = plan_->wiring;
  std::vector<Result> outputs;
  if (plan_->executable != nullptr) {
    std::vector<Argument> arguments = {BytesOf(layout_.numbers), BytesOf(layout_.indices)};
    arguments.reserve(arguments.size() + layout_.buffers.size());
    for (const BufferRef* buffer : layout_.buffers) arguments.emplace_back(*buffer);
    auto results = plan_->executable->Run(arguments, wiring.residences, stats);
    if (!results.ok()) return DeviceFailure(results.status());
    outputs = *std::move(results);
  }

  std::vector<TableValue> values(table_->results.size());
  for (int i = 0; i < Count(values); ++i) {
    const std::vector<EntrySource>& sources = wiring.sources[i];
    if (table_->results[i].is_on_host()) {
      values[i].tensor = {type_of(i), std::get<std::string>(std::move(outputs[sources[0].index]))};
      continue;
    }
    values[i].entries.reserve(sources.size());
    for (int row = 0; row < Count(sources); ++row) {
      values[i].entries.push_back(EntryAt(sources[row], row, outputs));
    }
  }
  return values;
}

Entry TableRun::EntryAt(const EntrySource& source, int row,
                        const std::vector<Result>& outputs) const {
  if (source.kind == EntrySource::Kind::kCell) return table_->rows[row].cells[source.index].entry;
  return {std::get<BufferRef>(outputs[source.index]),
          source.kind == EntrySource::Kind::kCompact ? layout_.rows[row].compact : nullptr};
}

absl::StatusOr<std::vector<TableValue>> RunTable(Engine& engine, const Table& table,
                                                 CallStats& stats) {
  GW_ASSIGN_OR_RETURN(const TableRun run, TableRun::Prepare(engine, table, stats));
  return run.Run(stats);
}

absl::StatusOr<TableStage> StageOf(Engine& engine, absl::string_view text, CallStats& stats) {
  GW_ASSIGN_OR_RETURN(const GraphRef parsed, engine.ParseExpression(std::string(text), stats));
  return TableStage{.program = parsed->program, .program_id = parsed->id};
}

}  // namespace gradwire

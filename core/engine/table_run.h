#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine/engine.h"
#include "core/sets/table.h"
#include "core/sets/table_graph.h"
#include "core/sets/table_layout.h"

namespace gradwire {

// A compiled table, for all the tables with its key. Immutable.
struct TablePlan {
  std::unique_ptr<Executable> executable;  // Null where there is nothing to compute.
  TableWiring wiring;

  int64_t footprint_bytes() const;
};

// One of a table's results.
struct TableValue {
  std::vector<Entry> entries;  // Of one on the device: by row.
  HostTensor tensor;           // Of one on the host.
};

// A table that is ready to run. The table must outlive it.
class TableRun {
 public:
  // Compiles on first use, and finds every mistake in the programs.
  static absl::StatusOr<TableRun> Prepare(Engine& engine, const Table& table, CallStats& stats);

  const ExpressionFacts& facts(int stage) const { return plan_->wiring.facts[stage]; }
  // Of a result on the host.
  const TensorType& type_of(int result) const;

  // In the order of the table's results. Waits for the device at most once.
  absl::StatusOr<std::vector<TableValue>> Run(CallStats& stats) const;

 private:
  explicit TableRun(const Table& table) : table_(&table), layout_(table) {}

  Entry EntryAt(const EntrySource& source, int row, const std::vector<Result>& outputs) const;

  const Table* table_;
  TableLayout layout_;
  std::shared_ptr<const TablePlan> plan_;
};

absl::StatusOr<std::vector<TableValue>> RunTable(Engine& engine, const Table& table,
                                                 CallStats& stats);

// A stage that has its program, and nothing else yet.
absl::StatusOr<TableStage> StageOf(Engine& engine, absl::string_view text, CallStats& stats);

}  // namespace gradwire

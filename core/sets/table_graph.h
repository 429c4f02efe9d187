#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "core/sets/expression_facts.h"
#include "core/sets/table.h"
#include "core/sets/table_layout.h"

namespace gradwire {

// Where one entry of a result comes from.
struct EntrySource {
  enum class Kind : uint8_t {
    kCell,     // The row's cell `index`, unchanged or overwritten.
    kDense,    // Output `index`.
    kCompact,  // Output `index`, which has the row's compact rows.
  };

  Kind kind = Kind::kDense;
  int index = 0;
};

// How a run's outputs become a table's results.
struct TableWiring {
  // For each result: one for each row, or just one if it is on the host.
  std::vector<std::vector<EntrySource>> sources;
  std::vector<TensorType> output_types;
  std::vector<Residence> residences;
  std::vector<ExpressionFacts> facts;  // By stage.
};

// A whole table as one graph, whose inputs are the layout's arguments.
struct TableGraph {
  std::unique_ptr<Graph> graph;
  std::vector<Value> outputs;
  std::vector<int> in_place_outputs;
  TableWiring wiring;
};

// A mistake in a program is INVALID_ARGUMENT, and says for which parameter.
absl::StatusOr<TableGraph> BuildTableGraph(const Table& table, const TableLayout& layout);

}  // namespace gradwire

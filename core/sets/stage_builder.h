#pragma once

#include <vector>

#include "absl/types/span.h"
#include "core/sets/expression_facts.h"
#include "core/sets/row_values.h"
#include "core/sets/table.h"
#include "core/sets/table_layout.h"

namespace gradwire {

// One row of a table, while its graph is built.
struct RowInProgress {
  const TableRow& row;
  RowBuilder builder;
  std::vector<RowValue> columns;
};

// Element `index` of a vector, as a scalar.
Value ElementAt(Value vector, int64_t index);
// Scalars, as a vector. There is at least one.
Value VectorOf(absl::Span<const Value> scalars);

// Applies a stage to every row. Its program is unrolled once for each kind of row, and copied for
// each row up to each reduction over the set, which joins them. Throws GraphError.
ExpressionFacts BuildStage(const TableStage& stage, const TableLayout::Stage& layout, Value numbers,
                           absl::Span<RowInProgress> rows);

}  // namespace gradwire

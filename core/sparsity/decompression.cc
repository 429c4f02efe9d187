#include "core/sparsity/decompression.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/status.h"

namespace gradwire::sparsity {
namespace {

constexpr int64_t kNotAlone = -1;

// Here and below, the coloring is of the pattern's columns, whatever its `side` calls them.
std::vector<int64_t> OwnPositions(const Pattern& pattern, const Coloring& coloring) {
  std::vector<int64_t> positions;
  positions.reserve(pattern.columns.size());
  std::vector<int32_t> uses(coloring.color_count);
  for (int32_t row = 0; row < pattern.row_count(); ++row) {
    for (const int32_t column : pattern.Row(row)) ++uses[coloring.colors[column]];
    for (const int32_t column : pattern.Row(row)) {
      const int64_t color = coloring.colors[column];
      positions.push_back(uses[color] == 1 ? color * pattern.row_count() + row : kNotAlone);
    }
    for (const int32_t column : pattern.Row(row)) uses[coloring.colors[column]] = 0;
  }
  return positions;
}

absl::Status Clash(const Pattern& pattern, const Coloring& coloring, int64_t entry) {
  const int32_t row = pattern.Rows()[entry];
  const int32_t column = pattern.columns[entry];
  const absl::Span<const int32_t> columns = pattern.Row(row);
  const int32_t other = *std::find_if(columns.begin(), columns.end(), [&](int32_t each) {
    return each != column && coloring.colors[each] == coloring.colors[column];
  });
  const bool by_columns = coloring.side == Side::kColumns;
  return absl::InvalidArgumentError(absl::StrCat(
      "the coloring is wrong: ", by_columns ? "columns " : "rows ", column, " and ", other,
      " have the same color, and both have an entry in ", by_columns ? "row " : "column ", row));
}

absl::StatusOr<std::vector<int64_t>> Positions(const Pattern& pattern, const Coloring& coloring,
                                               bool symmetric) {
  if (Count(coloring.colors) != pattern.column_count) {
    return absl::InvalidArgumentError(
        absl::StrCat("expected a color for each of the ", pattern.column_count,
                     coloring.side == Side::kColumns ? " columns" : " rows", ", found ",
                     coloring.colors.size()));
  }
  std::vector<int64_t> positions = OwnPositions(pattern, coloring);
  if (symmetric) {
    const std::vector<int32_t> mirrors = TransposedOrder(pattern);
    for (int32_t entry = 0; entry < pattern.entry_count(); ++entry) {
      positions[entry] = std::max(positions[entry], positions[mirrors[entry]]);
    }
  }
  const auto lost = std::find(positions.begin(), positions.end(), kNotAlone);
  if (lost != positions.end()) return Clash(pattern, coloring, lost - positions.begin());
  return positions;
}

}  // namespace

absl::StatusOr<std::vector<int64_t>> CompressedPositions(const Pattern& pattern,
                                                         const Coloring& coloring, bool symmetric) {
  if (coloring.side == Side::kColumns) return Positions(pattern, coloring, symmetric);
  GW_ASSIGN_OR_RETURN(const std::vector<int64_t> by_columns,
                      Positions(Transposed(pattern), coloring, symmetric));
  const std::vector<int32_t> order = TransposedOrder(pattern);
  std::vector<int64_t> positions(order.size());
  for (int32_t i = 0; i < pattern.entry_count(); ++i) positions[order[i]] = by_columns[i];
  return positions;
}

}  // namespace gradwire::sparsity

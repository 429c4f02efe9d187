#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/base/math.h"

namespace gradwire::sparsity {

// The places of a matrix that may hold something other than zero, as compressed rows. Entries are
// numbered row by row. A matrix's compressed columns are the pattern of its transpose.
struct Pattern {
  int32_t column_count = 0;
  std::vector<int32_t> offsets = {0};  // Each row's first entry, and then the number of entries.
  std::vector<int32_t> columns;        // Of each entry. They ascend within a row.

  // Checks a client's pattern. The errors call its lists `offsets` and `indices`.
  static absl::StatusOr<Pattern> Create(int64_t row_count, int64_t column_count,
                                        absl::Span<const int64_t> offsets,
                                        absl::Span<const int64_t> columns);

  int32_t row_count() const { return Count(offsets) - 1; }
  int32_t entry_count() const { return Count(columns); }
  absl::Span<const int32_t> Row(int32_t row) const {
    return absl::MakeConstSpan(columns).subspan(offsets[row], offsets[row + 1] - offsets[row]);
  }
  int32_t LongestRow() const;
  // The row of each entry.
  std::vector<int32_t> Rows() const;

  bool operator==(const Pattern&) const = default;
};

absl::Status CheckSize(int64_t row_count, int64_t column_count, int64_t entry_count);

Pattern Transposed(const Pattern& pattern);
// For each entry of the transpose, its number in `pattern`.
std::vector<int32_t> TransposedOrder(const Pattern& pattern);

}  // namespace gradwire::sparsity

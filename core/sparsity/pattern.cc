#include "core/sparsity/pattern.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "core/sparsity/limits.h"

namespace gradwire::sparsity {
namespace {

template <typename... Parts>
absl::Status BadPattern(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat("the pattern's ", parts...));
}

std::vector<int32_t> ColumnOffsets(const Pattern& pattern) {
  std::vector<int32_t> offsets(pattern.column_count + 1);
  for (const int32_t column : pattern.columns) ++offsets[column + 1];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  return offsets;
}

}  // namespace

absl::StatusOr<Pattern> Pattern::Create(int64_t row_count, int64_t column_count,
                                        absl::Span<const int64_t> offsets,
                                        absl::Span<const int64_t> columns) {
  GW_RETURN_IF_ERROR(CheckSize(row_count, column_count, std::ssize(columns)));
  if (std::ssize(offsets) != row_count + 1) {
    return BadPattern("offsets must be ", row_count + 1, " numbers, but are ", offsets.size());
  }
  if (offsets.front() != 0 || offsets.back() != std::ssize(columns) ||
      !std::is_sorted(offsets.begin(), offsets.end())) {
    return BadPattern("offsets must rise from 0 to the number of its indices, ", columns.size());
  }
  for (int64_t row = 0; row < row_count; ++row) {
    for (int64_t entry = offsets[row]; entry < offsets[row + 1]; ++entry) {
      if (columns[entry] < 0 || columns[entry] >= column_count) {
        return BadPattern("indices must be at least 0 and below ", column_count, ", but element ",
                          entry, " is ", columns[entry]);
      }
      if (entry > offsets[row] && columns[entry] <= columns[entry - 1]) {
        return BadPattern("indices must ascend from each offset to the next, but element ", entry,
                          " is ", columns[entry], " and follows ", columns[entry - 1]);
      }
    }
  }
  return Pattern{static_cast<int32_t>(column_count),
                 {offsets.begin(), offsets.end()},
                 {columns.begin(), columns.end()}};
}

int32_t Pattern::LongestRow() const {
  int32_t longest = 0;
  for (int32_t row = 0; row < row_count(); ++row) longest = std::max(longest, Count(Row(row)));
  return longest;
}

std::vector<int32_t> Pattern::Rows() const {
  std::vector<int32_t> rows;
  rows.reserve(columns.size());
  for (int32_t row = 0; row < row_count(); ++row) rows.resize(offsets[row + 1], row);
  return rows;
}

absl::Status CheckSize(int64_t row_count, int64_t column_count, int64_t entry_count) {
  if (std::max(row_count, column_count) > kMaxEntries) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the matrix is ", row_count, " by ", column_count,
                     ", and a sparse one may have at most ", kMaxEntries, " rows and columns"));
  }
  if (entry_count <= kMaxEntries) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("the pattern of the ", row_count, " by ",
                                                   column_count, " matrix has ", entry_count,
                                                   " entries, and the limit is ", kMaxEntries));
}

std::vector<int32_t> TransposedOrder(const Pattern& pattern) {
  std::vector<int32_t> next = ColumnOffsets(pattern);
  std::vector<int32_t> order(pattern.columns.size());
  for (int32_t entry = 0; entry < pattern.entry_count(); ++entry) {
    order[next[pattern.columns[entry]]++] = entry;
  }
  return order;
}

Pattern Transposed(const Pattern& pattern) {
  Pattern transposed = {pattern.row_count(), ColumnOffsets(pattern), TransposedOrder(pattern)};
  const std::vector<int32_t> rows = pattern.Rows();
  for (int32_t& entry : transposed.columns) entry = rows[entry];
  return transposed;
}

}  // namespace gradwire::sparsity

#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"

namespace gradwire::sparsity {

using SetId = int32_t;

// Immutable sets of column numbers, which many elements can share. A union that equals one of its
// parts is that part. Past the limits of detection, the methods throw GraphError.
class ColumnSets {
 public:
  static constexpr SetId kEmpty = 0;
  static SetId Only(int64_t column) { return static_cast<SetId>(column + 1); }

  explicit ColumnSets(int32_t column_count);

  // Ascending. Valid until the next union.
  absl::Span<const int32_t> operator[](SetId set) const {
    return {columns_.data() + offsets_[set],
            static_cast<size_t>(offsets_[set + 1] - offsets_[set])};
  }

  SetId Union(SetId a, SetId b);
  // Reorders `sets`, and drops repeats from it.
  SetId Union(std::vector<SetId>& sets);

  // Counts work towards the limit.
  void Spend(int64_t steps);

 private:
  struct Pair {
    SetId larger = kEmpty;
    SetId smaller = kEmpty;
    SetId both = kEmpty;
  };

  SetId Merge(SetId larger, SetId smaller);
  SetId AddScratch();

  std::vector<int32_t> offsets_;
  std::vector<int32_t> columns_;
  std::vector<int32_t> scratch_;
  std::vector<bool> in_scratch_;  // By column. All false between calls.
  Pair last_;                     // Neighbouring elements often join the same two sets.
  int64_t steps_ = 0;
};

}  // namespace gradwire::sparsity

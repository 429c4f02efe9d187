#include "core/sparsity/column_sets.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/math.h"
#include "core/graph/graph.h"
#include "core/sparsity/limits.h"

namespace gradwire::sparsity {
namespace {

[[noreturn]] void FailPast(int64_t limit, absl::string_view what) {
  throw GraphError(absl::ResourceExhaustedError(
      absl::StrCat("detecting the pattern takes more than the limit of ", limit, " ", what,
                   ": give the pattern, or ask for a dense matrix")));
}

}  // namespace

ColumnSets::ColumnSets(int32_t column_count)
    : offsets_(column_count + 2), columns_(column_count), in_scratch_(column_count) {
  std::iota(offsets_.begin() + 1, offsets_.end(), 0);
  std::iota(columns_.begin(), columns_.end(), 0);
}

void ColumnSets::Spend(int64_t steps) {
  steps_ += steps;
  if (steps_ > kMaxDetectionSteps) FailPast(kMaxDetectionSteps, "steps");
}

SetId ColumnSets::Union(SetId a, SetId b) {
  if (a == b || b == kEmpty) return a;
  if (a == kEmpty) return b;
  if ((*this)[a].size() < (*this)[b].size()) std::swap(a, b);
  if (a != last_.larger || b != last_.smaller) last_ = {a, b, Merge(a, b)};
  return last_.both;
}

SetId ColumnSets::Merge(SetId larger, SetId smaller) {
  const absl::Span<const int32_t> many = (*this)[larger];
  const absl::Span<const int32_t> few = (*this)[smaller];
  Spend(Count(few));
  // Searching keeps `x / sum(x)` linear, so that its dense pattern is refused at once.
  const auto is_among_many = [&](int32_t column) {
    return std::binary_search(many.begin(), many.end(), column);
  };
  const bool is_far_larger = many.size() > 16 * few.size();
  if (is_far_larger && std::all_of(few.begin(), few.end(), is_among_many)) return larger;

  Spend(Count(many));
  scratch_.clear();
  std::set_union(many.begin(), many.end(), few.begin(), few.end(), std::back_inserter(scratch_));
  return scratch_.size() == many.size() ? larger : AddScratch();
}

SetId ColumnSets::Union(std::vector<SetId>& sets) {
  Spend(Count(sets));
  std::sort(sets.begin(), sets.end());
  sets.erase(std::unique(sets.begin(), sets.end()), sets.end());
  if (sets.empty()) return kEmpty;
  if (sets.size() <= 2) return Union(sets.front(), sets.back());

  scratch_.clear();
  for (const SetId set : sets) {
    Spend(Count((*this)[set]));
    for (const int32_t column : (*this)[set]) {
      if (!in_scratch_[column]) scratch_.push_back(column);
      in_scratch_[column] = true;
    }
  }
  for (const int32_t column : scratch_) in_scratch_[column] = false;
  for (const SetId set : sets) {
    if ((*this)[set].size() == scratch_.size()) return set;
  }
  std::sort(scratch_.begin(), scratch_.end());
  return AddScratch();
}

SetId ColumnSets::AddScratch() {
  if (std::ssize(columns_) + std::ssize(scratch_) > kMaxHeldColumns) {
    FailPast(kMaxHeldColumns, "dependencies between elements");
  }
  columns_.insert(columns_.end(), scratch_.begin(), scratch_.end());
  offsets_.push_back(Count(columns_));
  return Count(offsets_) - 2;
}

}  // namespace gradwire::sparsity

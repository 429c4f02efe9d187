#include "core/sets/entry.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace gradwire {

int64_t SparseRows::CapacityFor(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count) + 1));
}

absl::InlinedVector<const Entry*, 2> Entry::Parts() const {
  absl::InlinedVector<const Entry*, 2> parts;
  for (const Entry* part = this; part != nullptr; part = part->rest.get()) parts.push_back(part);
  return parts;
}

int64_t Entry::DistinctRowCount() const {
  if (is_merged()) return std::ssize(rows->numbers);
  std::vector<int64_t> all;
  for (const Entry* part : Parts()) MergeRowNumbers(*part->rows, all);
  return std::ssize(all);
}

Entry Entry::OfRows(BufferRef values, std::vector<int64_t> numbers) {
  const int64_t count = std::ssize(numbers);
  return {std::move(values),
          std::make_shared<const SparseRows>(SparseRows{std::move(numbers), count})};
}

void MergeRowNumbers(const SparseRows& part, std::vector<int64_t>& all) {
  const auto added = all.insert(all.end(), part.numbers.begin(), part.numbers.end());
  if (!part.is_merged) std::sort(added, all.end());
  std::inplace_merge(all.begin(), added, all.end());
  all.erase(std::unique(all.begin(), all.end()), all.end());
}

}  // namespace gradwire

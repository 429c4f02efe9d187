#include "core/sets/entry.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace gradwire {

int64_t SparseRows::CapacityFor(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count) + 1));
}

int64_t SparseRows::DistinctCount() const {
  if (is_merged) return std::ssize(numbers);
  std::vector<int64_t> distinct = numbers;
  SortDistinct(distinct);
  return std::ssize(distinct);
}

Entry Entry::OfRows(BufferRef values, std::vector<int64_t> numbers) {
  const int64_t count = std::ssize(numbers);
  return {std::move(values),
          std::make_shared<const SparseRows>(SparseRows{std::move(numbers), count})};
}

void SortDistinct(std::vector<int64_t>& numbers) {
  std::sort(numbers.begin(), numbers.end());
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
}

}  // namespace gradwire

#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/device/device.h"

namespace gradwire {

// Which of a tensor's rows a sparse entry holds. The numbers stay on the host, so that the size of
// a union is known without a sort on the device or a wait for it.
struct SparseRows {
  std::vector<int64_t> numbers;  // In range. Rows that repeat add up.
  int64_t capacity = 0;          // The rows of the buffer. Those past the numbers are zeros.
  bool is_merged = false;        // Whether the numbers ascend, and a row is to spare.

  // Rounded up, so that few plans serve all counts, and always with a row to spare.
  static int64_t CapacityFor(int64_t count);
  // Whether so many distinct rows, of so many, are worth keeping apart.
  static bool SavesRoom(int64_t count, int64_t of) { return CapacityFor(count) < of; }
};

// One parameter's tensor in a set: absent, dense, or zero outside some rows. Cheap to copy.
struct Entry {
  BufferRef values;
  std::shared_ptr<const SparseRows> rows;
  // Further sparse rows that add to these. With them, adding a few rows to many doesn't copy the
  // many each time.
  std::shared_ptr<const Entry> rest;

  bool is_present() const { return values != nullptr; }
  bool is_sparse() const { return rows != nullptr; }

  // Of a sparse one.
  bool is_merged() const { return rows->is_merged && rest == nullptr; }
  // This and its rest, one by one.
  absl::InlinedVector<const Entry*, 2> Parts() const;
  int64_t DistinctRowCount() const;

  // `values` has a row for each of `numbers`.
  static Entry OfRows(BufferRef values, std::vector<int64_t> numbers);
};

// `shape`, with `count` rows.
inline Shape WithRows(Shape shape, int64_t count) {
  shape[0] = count;
  return shape;
}

// Adds the numbers of `part` to `all`, which are distinct and ascend.
void MergeRowNumbers(const SparseRows& part, std::vector<int64_t>& all);

}  // namespace gradwire

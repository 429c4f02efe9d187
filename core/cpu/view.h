#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "core/base/math.h"
#include "core/compiler/plan.h"

namespace gradwire::cpu {

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// An access seen as one sequence of elements, in the row-major order of some of a kernel's dims.
// Neighbouring dims are merged where they can be, so that runs of equal steps are long.
class View {
 public:
  // Covers the dims from `first` up to `last`. No run crosses from dim `boundary` - 1 to the next.
  View(const Access& access, int element_bytes, const Dims& dims, int first, int last,
       int boundary = -1);

  int buffer() const { return buffer_; }
  int element_bytes() const { return element_bytes_; }
  // The step within a run, in elements.
  int64_t stride() const { return strides_.back(); }
  int64_t run_length() const { return dims_.back(); }

  bool operator==(const View&) const = default;

  // Of the element numbered `position`, in elements.
  int64_t OffsetOf(int64_t position) const;
  bool IsContiguous(int64_t start, int64_t count) const {
    if (count == 1) return true;
    return stride() == 1 && (dims_.size() == 1 || start % run_length() + count <= run_length());
  }

  // Calls visit(offset, done, length) for each run among `count` elements from `start`, where
  // `done` of them came before the run.
  template <typename Visitor>
  void ForEachRun(int64_t start, int64_t count, const Visitor& visit) const;

  // Copy between `count` elements from `start` and an array. These are exact.
  void Read(const std::byte* base, int64_t start, int64_t count, std::byte* values) const;
  void Write(std::byte* base, int64_t start, int64_t count, const std::byte* values) const;
  // Like Read, with element i moved by indices[i] * index_stride.
  void Gather(const std::byte* base, int64_t start, int64_t count, const int64_t* indices,
              int64_t index_stride, std::byte* values) const;
  // The same where the indices are in memory, and each serves a whole run.
  void GatherRuns(const std::byte* base, int64_t start, int64_t count, const View& index_view,
                  const int64_t* indices, int64_t index_stride, std::byte* values) const;

 private:
  // Every dim but a lone one has at least two elements, and their product fits in an int64.
  static constexpr int kMostDims = 64;

  int buffer_;
  int element_bytes_;
  int64_t offset_;
  Dims dims_;  // Never empty.
  Dims strides_;
};

// Some rows and columns of an access, which is the sum of a view of each, and a row-major array for
// them. Copying goes a column at a time, which is the order that a transposed access has in memory.
struct Panel {
  const View& row_view;
  const View& column_view;
  Range rows;
  Range columns;
  std::byte* values;
  int64_t row_step;  // In the array, in elements.

  void Read(const std::byte* base) const;
  void Write(std::byte* base) const;
};

template <typename Visitor>
void View::ForEachRun(int64_t start, int64_t count, const Visitor& visit) const {
  const int inner = Count(dims_) - 1;
  const int64_t* dims = dims_.data();
  const int64_t* strides = strides_.data();
  std::array<int64_t, kMostDims> coordinates;
  int64_t offset = offset_;
  for (int axis = inner; axis >= 0; --axis) {
    coordinates[axis] = axis == 0 ? start : start % dims[axis];
    if (axis > 0) start /= dims[axis];
    offset += coordinates[axis] * strides[axis];
  }

  const int64_t full_length = dims[inner];
  int64_t done = std::min(count, full_length - coordinates[inner]);
  visit(offset, 0, done);
  offset -= coordinates[inner] * strides[inner];
  for (; done < count; done += full_length) {
    int axis = inner - 1;
    while (++coordinates[axis] == dims[axis]) {
      coordinates[axis] = 0;
      offset -= (dims[axis] - 1) * strides[axis];
      --axis;
    }
    offset += strides[axis];
    visit(offset, done, std::min(full_length, count - done));
  }
}

}  // namespace gradwire::cpu

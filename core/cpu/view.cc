#include "core/cpu/view.h"

#include <cstring>
#include <numeric>

namespace gradwire::cpu {
namespace {

// Shorter runs are quicker in a plain loop.
constexpr int64_t kMinVectorRun = 12;
constexpr int64_t kRowsAhead = 2;
constexpr int64_t kMostPrefetched = 128;  // Elements of a row.

template <typename Visitor>
void VisitSize(int element_bytes, const Visitor& visit) {
  switch (element_bytes) {
    case 1: return visit(uint8_t{});
    case 2: return visit(uint16_t{});
    case 4: return visit(uint32_t{});
    default: return visit(uint64_t{});
  }
}

template <typename T>
inline void CopyRun(const T* from, int64_t from_stride, T* to, int64_t to_stride, int64_t length) {
  const bool is_long = length >= kMinVectorRun && to_stride == 1;
  if (is_long && from_stride == 1) {
    std::memcpy(to, from, length * sizeof(T));
  } else if (is_long && from_stride == 0) {
    const T value = *from;
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) to[i] = value;
  } else if (is_long && from_stride == -1) {
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) to[i] = from[-i];
  } else if (length >= kMinVectorRun) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < length; ++i) to[i * to_stride] = from[i * from_stride];
  } else {
    for (int64_t i = 0; i < length; ++i) to[i * to_stride] = from[i * from_stride];
  }
}

template <typename T>
inline void GatherRun(const T* from, int64_t step, const int64_t* indices, int64_t index_stride,
                      T* to, int64_t length) {
  if (step == 0 && index_stride == 1) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < length; ++i) to[i] = from[indices[i]];
  } else {
    for (int64_t i = 0; i < length; ++i) to[i] = from[i * step + indices[i] * index_stride];
  }
}

template <typename T>
inline void PrefetchRun(const T* from, int64_t stride, int64_t length) {
  for (int64_t i = 0; i < std::min(length, kMostPrefetched); i += 64 / sizeof(T)) {
    __builtin_prefetch(from + i * stride);
  }
}

// Calls copy(piece of a column in the buffer, its place in the array, length) to cover the panel.
template <typename T, typename Copy>
void ForEachColumn(const Panel& panel, T* base, const Copy& copy) {
  constexpr int64_t kColumnsAhead = 8;
  const int64_t step = panel.column_view.stride();
  const auto copy_rows = [&](int64_t row_offset, int64_t row, int64_t rows) {
    const int64_t last_row = (rows - 1) * panel.row_view.stride();
    const auto copy_columns = [&](int64_t column_offset, int64_t column, int64_t columns) {
      for (int64_t i = 0; i < columns; ++i) {
        T* piece = base + row_offset + column_offset + i * step;
        const T* ahead = piece + std::min(kColumnsAhead, columns - 1 - i) * step;
        __builtin_prefetch(ahead);
        __builtin_prefetch(ahead + last_row);
        copy(piece, row * panel.row_step + column + i, rows);
      }
    };
    panel.column_view.ForEachRun(panel.columns.begin, panel.columns.size(), copy_columns);
  };
  panel.row_view.ForEachRun(panel.rows.begin, panel.rows.size(), copy_rows);
}

}  // namespace

View::View(const Access& access, int element_bytes, const Dims& dims, int first, int last,
           int boundary)
    : buffer_(access.buffer), element_bytes_(element_bytes), offset_(access.offset) {
  bool may_merge = false;
  for (int axis = first; axis < last; ++axis) {
    if (axis == boundary) may_merge = false;
    if (dims[axis] == 1) continue;
    if (may_merge && strides_.back() == access.strides[axis] * dims[axis]) {
      dims_.back() *= dims[axis];
      strides_.back() = access.strides[axis];
    } else {
      dims_.push_back(dims[axis]);
      strides_.push_back(access.strides[axis]);
    }
    may_merge = true;
  }
  if (dims_.empty()) dims_ = strides_ = {1};
}

int64_t View::OffsetOf(int64_t position) const {
  int64_t offset = offset_;
  for (int axis = Count(dims_) - 1; axis > 0; --axis) {
    offset += position % dims_[axis] * strides_[axis];
    position /= dims_[axis];
  }
  return offset + position * strides_.front();
}

void View::Read(const std::byte* base, int64_t start, int64_t count, std::byte* values) const {
  VisitSize(element_bytes_, [&]<typename T>(T /*zero*/) {
    const auto* from = reinterpret_cast<const T*>(base);
    auto* to = reinterpret_cast<T*>(values);
    ForEachRun(start, count, [=, step = stride()](int64_t offset, int64_t done, int64_t length) {
      CopyRun(from + offset, step, to + done, 1, length);
    });
  });
}

void View::Write(std::byte* base, int64_t start, int64_t count, const std::byte* values) const {
  VisitSize(element_bytes_, [&]<typename T>(T /*zero*/) {
    const auto* from = reinterpret_cast<const T*>(values);
    auto* to = reinterpret_cast<T*>(base);
    ForEachRun(start, count, [=, step = stride()](int64_t offset, int64_t done, int64_t length) {
      CopyRun(from + done, 1, to + offset, step, length);
    });
  });
}

void View::Gather(const std::byte* base, int64_t start, int64_t count, const int64_t* indices,
                  int64_t index_stride, std::byte* values) const {
  VisitSize(element_bytes_, [&]<typename T>(T /*zero*/) {
    const auto* from = reinterpret_cast<const T*>(base);
    auto* to = reinterpret_cast<T*>(values);
    ForEachRun(start, count, [=, step = stride()](int64_t offset, int64_t done, int64_t length) {
      if (step != 0 && length >= kMinVectorRun) {
        // The rows lie anywhere, so only this can ask for them ahead of time.
        const int64_t ahead = std::min(done + kRowsAhead * length, count - 1);
        PrefetchRun(from + offset + indices[ahead] * index_stride, step, length);
        return CopyRun(from + offset + indices[done] * index_stride, step, to + done, 1, length);
      }
      GatherRun(from + offset, step, indices + done, index_stride, to + done, length);
    });
  });
}

void View::GatherRuns(const std::byte* base, int64_t start, int64_t count, const View& index_view,
                      const int64_t* indices, int64_t index_stride, std::byte* values) const {
  constexpr int64_t kRunsAhead = 6;
  const int64_t last = std::reduce(dims_.begin(), dims_.end(), int64_t{1}, std::multiplies()) - 1;
  VisitSize(element_bytes_, [&]<typename T>(T /*zero*/) {
    const auto* from = reinterpret_cast<const T*>(base);
    const auto shift_at = [&](int64_t position) {
      return indices[index_view.OffsetOf(position)] * index_stride;
    };
    ForEachRun(start, count, [&, step = stride()](int64_t offset, int64_t done, int64_t length) {
      const int64_t ahead = std::min(start + done + kRunsAhead * dims_.back(), last);
      PrefetchRun(from + OffsetOf(ahead) + shift_at(ahead), step, length);
      CopyRun(from + offset + shift_at(start + done), step, reinterpret_cast<T*>(values) + done, 1,
              length);
    });
  });
}

void Panel::Read(const std::byte* base) const {
  VisitSize(row_view.element_bytes(), [&]<typename T>(T /*zero*/) {
    ForEachColumn(*this, reinterpret_cast<const T*>(base),
                  [&](const T* piece, int64_t place, int64_t length) {
                    CopyRun(piece, row_view.stride(), reinterpret_cast<T*>(values) + place,
                            row_step, length);
                  });
  });
}

void Panel::Write(std::byte* base) const {
  VisitSize(row_view.element_bytes(), [&]<typename T>(T /*zero*/) {
    ForEachColumn(*this, reinterpret_cast<T*>(base), [&](T* piece, int64_t place, int64_t length) {
      CopyRun(reinterpret_cast<const T*>(values) + place, row_step, piece, row_view.stride(),
              length);
    });
  });
}

}  // namespace gradwire::cpu

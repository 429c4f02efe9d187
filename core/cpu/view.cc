#include "core/cpu/view.h"

#include <cstring>
#include <type_traits>

namespace gradwire::cpu {
namespace {

// Shorter runs are quicker in a plain loop.
constexpr int64_t kMinVectorRun = 12;

template <typename Visitor>
void VisitSize(int element_bytes, const Visitor& visit) {
  switch (element_bytes) {
    case 1:
      return visit(uint8_t{});
    case 2:
      return visit(uint16_t{});
    case 4:
      return visit(uint32_t{});
    default:
      return visit(uint64_t{});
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
  } else {
    for (int64_t i = 0; i < length; ++i) to[i * to_stride] = from[i * from_stride];
  }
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

template <typename T, typename Visitor>
void View::ForEachPair(T* base, const Panel& panel, const Visitor& visit) const {
  constexpr int kColumnsAhead = 8;
  const int64_t first = panel.rows.begin * panel.kernel_columns + panel.columns.begin;
  const int64_t rows = panel.rows.size();
  std::array<int64_t, Panel::kMostRows> row_offsets;
  for (int64_t row = 0; row < rows; ++row) {
    row_offsets[row] = OffsetOf(first + row * panel.kernel_columns) - OffsetOf(first);
  }
  auto* values = reinterpret_cast<std::remove_const_t<T>*>(panel.values);
  const int64_t row_step = panel.row_step_bytes / int64_t{sizeof(T)};
  const int64_t step = stride();
  ForEachRun(first, panel.columns.size(), [&](int64_t offset, int64_t done, int64_t length) {
    for (int64_t i = 0; i < length; ++i) {
      T* column = base + offset + i * step;
      const T* ahead = column + std::min<int64_t>(kColumnsAhead, length - 1 - i) * step;
      __builtin_prefetch(ahead);
      __builtin_prefetch(ahead + row_offsets[rows - 1]);
#pragma GCC unroll 4
      for (int64_t row = 0; row < rows; ++row) {
        visit(column[row_offsets[row]], values[row * row_step + done + i]);
      }
    }
  });
}

void View::Read(const std::byte* base, const Panel& panel) const {
  VisitSize(element_bytes_, [&]<typename T>(T /*zero*/) {
    ForEachPair(reinterpret_cast<const T*>(base), panel, [](T stored, T& held) { held = stored; });
  });
}

void View::Write(std::byte* base, const Panel& panel) const {
  VisitSize(element_bytes_, [&]<typename T>(T /*zero*/) {
    ForEachPair(reinterpret_cast<T*>(base), panel, [](T& stored, T held) { stored = held; });
  });
}

void View::Gather(const std::byte* base, int64_t start, int64_t count, const int64_t* indices,
                  int64_t index_stride, std::byte* values) const {
  VisitSize(element_bytes_, [&]<typename T>(T /*zero*/) {
    const auto* from = reinterpret_cast<const T*>(base);
    auto* to = reinterpret_cast<T*>(values);
    ForEachRun(start, count, [=, step = stride()](int64_t offset, int64_t done, int64_t length) {
      for (int64_t i = 0; i < length; ++i) {
        to[done + i] = from[offset + i * step + indices[done + i] * index_stride];
      }
    });
  });
}

}  // namespace gradwire::cpu

#include "core/cpu/view.h"

#include <cstring>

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

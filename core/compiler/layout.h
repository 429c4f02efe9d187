// Strided maps from the row-major positions of a tensor to the elements of another. They carry no
// shape, so a reshape leaves them as they are.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "core/tensor/shape.h"

namespace gradwire {

// Always in one canonical form, so layouts that map alike are equal. Never empty.
class Layout {
 public:
  struct Segment {
    int64_t size;
    int64_t stride;

    bool operator==(const Segment&) const = default;
    template <typename H>
    friend H AbslHashValue(H state, const Segment& segment) {
      return H::combine(std::move(state), segment.size, segment.stride);
    }
  };
  using Segments = absl::InlinedVector<Segment, 3>;

  Layout() = default;  // One position, at element 0.
  Layout(int64_t offset, const Segments& segments);
  Layout(int64_t offset, const Shape& shape, const Dims& strides);
  static Layout Contiguous(int64_t count) { return {0, {{count, 1}}}; }

  int64_t offset() const { return offset_; }
  const Segments& segments() const { return segments_; }  // Outermost first.
  int64_t count() const;
  // How many elements it reaches, a broadcast counting once.
  int64_t distinct_count() const;

  // Whether position p maps to offset + p * stride.
  bool IsLinear() const { return segments_.size() <= 1; }
  bool IsIdentityOver(int64_t element_count) const { return *this == Contiguous(element_count); }

  // This linear layout, applied to the elements that `first` gives.
  Layout After(const Layout& first) const;

  // The segments that make up each axis of `shape`; nothing where one straddles axes unevenly.
  std::optional<absl::InlinedVector<Segments, 4>> SplitBy(const Shape& shape) const;
  // A stride for each axis (0 where its size is 1); nothing where an axis needs several.
  std::optional<Dims> StridesFor(const Shape& shape) const;

  bool operator==(const Layout&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Layout& layout) {
    return H::combine(std::move(state), layout.offset_, layout.segments_);
  }

 private:
  void Append(Segment segment);

  int64_t offset_ = 0;
  Segments segments_;
};

// The coarsest shape in which each of several layouts of one count is plainly strided. It exists
// when the places where they break, counted from the innermost end, divide one another.
class Cuts {
 public:
  // Each gives false, and changes nothing, where no such shape would remain.
  bool Add(const Layout& layout);
  bool Add(const Cuts& other);

  Shape ToShape(int64_t count) const;

 private:
  Dims cuts_;  // Ascending.
};

}  // namespace gradwire

#include "core/compiler/layout.h"

#include <algorithm>

#include "core/base/math.h"

namespace gradwire {

Layout::Layout(int64_t offset, const Segments& segments) : offset_(offset) {
  for (const Segment segment : segments) Append(segment);
}

Layout::Layout(int64_t offset, const Shape& shape, const Dims& strides) : offset_(offset) {
  for (int axis = 0; axis < Count(shape); ++axis) Append({shape[axis], strides[axis]});
}

void Layout::Append(Segment segment) {
  if (segment.size == 1) return;
  if (!segments_.empty() && segments_.back().stride == segment.size * segment.stride) {
    segments_.back() = {segments_.back().size * segment.size, segment.stride};
  } else {
    segments_.push_back(segment);
  }
}

int64_t Layout::count() const {
  int64_t count = 1;
  for (const Segment segment : segments_) count *= segment.size;
  return count;
}

int64_t Layout::distinct_count() const {
  int64_t count = 1;
  for (const Segment segment : segments_) count *= segment.stride == 0 ? 1 : segment.size;
  return count;
}

Layout Layout::After(const Layout& first) const {
  const int64_t scale = segments_.empty() ? 0 : segments_[0].stride;
  Segments scaled = first.segments_;
  for (Segment& segment : scaled) segment.stride *= scale;
  return {offset_ + first.offset_ * scale, scaled};
}

std::optional<absl::InlinedVector<Layout::Segments, 4>> Layout::SplitBy(const Shape& shape) const {
  absl::InlinedVector<Segments, 4> axes(shape.size());
  Segments left = segments_;
  for (int axis = Count(shape) - 1; axis >= 0; --axis) {
    for (int64_t needed = shape[axis]; needed > 1;) {
      Segment& inner = left.back();
      const int64_t taken = std::min(needed, inner.size);
      if (needed % taken != 0 || inner.size % taken != 0) return std::nullopt;
      axes[axis].insert(axes[axis].begin(), {taken, inner.stride});
      needed /= taken;
      inner = {inner.size / taken, inner.stride * taken};
      if (inner.size == 1) left.pop_back();
    }
  }
  return axes;
}

std::optional<Dims> Layout::StridesFor(const Shape& shape) const {
  const auto axes = SplitBy(shape);
  if (!axes) return std::nullopt;
  Dims strides;
  for (const Segments& axis : *axes) {
    if (axis.size() > 1) return std::nullopt;
    strides.push_back(axis.empty() ? 0 : axis[0].stride);
  }
  return strides;
}

bool Cuts::Add(const Layout& layout) {
  Cuts own;
  int64_t inner_count = 1;
  for (int i = Count(layout.segments()) - 1; i > 0; --i) {
    inner_count *= layout.segments()[i].size;
    own.cuts_.push_back(inner_count);
  }
  return Add(own);
}

bool Cuts::Add(const Cuts& other) {
  if (other.cuts_.empty()) return true;
  Dims both;
  std::set_union(cuts_.begin(), cuts_.end(), other.cuts_.begin(), other.cuts_.end(),
                 std::back_inserter(both));
  for (int i = 1; i < Count(both); ++i) {
    if (both[i] % both[i - 1] != 0) return false;
  }
  cuts_ = std::move(both);
  return true;
}

Shape Cuts::ToShape(int64_t count) const {
  Shape shape;
  for (int i = Count(cuts_) - 1; i >= 0; --i) {
    shape.push_back(count / cuts_[i]);
    count = cuts_[i];
  }
  if (count > 1) shape.push_back(count);
  return shape;
}

}  // namespace gradwire

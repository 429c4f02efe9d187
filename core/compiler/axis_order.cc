#include "core/compiler/axis_order.h"

#include <cstdlib>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "absl/algorithm/container.h"
#include "core/base/math.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

// Kernels transpose matrices well, and small tensors stay in the cache. A result that is wanted
// row-major would only cost them one more kernel.
constexpr int kMinLongAxes = 3;
constexpr int64_t kMinElements = 256;

// Empty where the last axis that varies is the innermost. Axes that don't vary keep their places.
Dims OrderInMemory(Value x, ViewTable& views) {
  const auto segments = views.Of(x.id()).layout.SplitBy(x.shape());
  if (!segments) return {};
  Dims strides(x.rank(), std::numeric_limits<int64_t>::max());
  Dims places;
  for (int axis = 0; axis < x.rank(); ++axis) {
    for (const Layout::Segment segment : (*segments)[axis]) {
      if (segment.stride == 0) continue;
      strides[axis] = std::min(strides[axis], std::abs(segment.stride));
      if (places.empty() || places.back() != axis) places.push_back(axis);
    }
  }
  Dims sorted = places;
  absl::c_stable_sort(sorted, [&](int64_t a, int64_t b) { return strides[a] > strides[b]; });
  if (Count(places) < kMinLongAxes || sorted.back() == places.back()) return {};
  Dims order(x.rank());
  absl::c_iota(order, 0);
  for (int i = 0; i < Count(places); ++i) order[places[i]] = sorted[i];
  return order;
}

}  // namespace

AxisOrder::AxisOrder(Dims axes) : axes_(std::move(axes)), inverse_(axes_.size()) {
  for (int place = 0; place < Count(axes_); ++place) inverse_[axes_[place]] = place;
}

std::optional<AxisOrder> AxisOrder::Of(absl::Span<const Value> values, ViewTable& views) {
  if (values[0].rank() < kMinLongAxes) return std::nullopt;
  std::map<Dims, int64_t> votes;  // Row-major sorts first, and so wins a tie.
  for (const Value x : values) {
    if (x.node().op == Op::kFull || x.element_count() < kMinElements) continue;
    votes[OrderInMemory(x, views)] += views.Of(x.id()).layout.distinct_count();
  }
  const auto best =
      absl::c_max_element(votes, [](auto& a, auto& b) { return a.second < b.second; });
  if (best == votes.end() || best->first.empty()) return std::nullopt;
  // A reshape may have left an axis that splits no segment evenly.
  const auto can_transpose = [&](Value x) {
    return views.Of(x.id()).layout.SplitBy(x.shape()).has_value();
  };
  return absl::c_all_of(values, can_transpose) ? std::optional(AxisOrder(best->first))
                                               : std::nullopt;
}

Value AxisOrder::Apply(Value x) const { return Transpose(x, axes_); }
Value AxisOrder::Undo(Value x) const { return Transpose(x, inverse_); }

Dims AxisOrder::Apply(const Dims& by_axis) const {
  Dims ordered;
  for (const int64_t axis : axes_) ordered.push_back(by_axis[axis]);
  return ordered;
}

}  // namespace gradwire

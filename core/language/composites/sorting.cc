// A bitonic network finds the permutation, and one gather applies it. Only the gather has a
// derivative, so the passes of the network cost nothing backward.
#include "core/language/composites/sorting.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <tuple>
#include <utility>

#include "core/base/math.h"
#include "core/language/composites/assembly.h"
#include "core/language/composites/gather.h"
#include "core/language/composites/views.h"
#include "core/language/error.h"

namespace gradwire::language {
namespace {

using enum Elementwise;

// For each element that is wanted.
constexpr int64_t kMinSizeToGroup = 32;

int64_t PowerOfTwoFor(int64_t size) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size)));
}

// Puts (key, tag) pairs in ascending order, down each column of a matrix. No key is NaN, and tags
// are distinct: an element's position, plus a multiple of the padded length.
class Network {
 public:
  Network(Value columns, Order order)
      : graph_(columns.graph()),
        length_(PowerOfTwoFor(columns.shape()[0])),
        width_(columns.shape()[1]) {
    const int64_t size = columns.shape()[0];
    const bool descends = order == Order::kDescending;
    const bool is_short = length_ <= std::numeric_limits<int32_t>::max() / 4;
    tags_ = Cast(Iota(graph_, {size, 1}), is_short ? DType::kInt32 : DType::kInt64);
    const auto length = static_cast<double>(length_);
    if (IsFloat(columns.dtype())) {
      // NaN ties with infinity, and its tag takes it beyond.
      const Value x = Apply(kStopGradient, columns);
      const Value is_nan = Apply(kNotEqual, x, x);
      const Value ordered = Select(is_nan, FullLike(x, kInfinity), x);
      keys_ = descends ? -ordered : ordered;
      tags_ = Select(is_nan, tags_ + (descends ? -length : length), tags_);
    } else {
      keys_ = descends ? Apply(kNot, columns) : columns;
    }
    keys_ = Padded(keys_, size);
    tags_ = Padded(tags_, size);
  }

  // The positions of the first `count` elements in order.
  Value Run(int64_t count) && {
    const int64_t needed = PowerOfTwoFor(count);
    // Each round merges pairs of sorted runs. Of runs that are long enough, the later half goes.
    for (int64_t run = 1; run < keys_.shape()[0];) {
      Exchange(run, /*mirrored=*/true);
      if (run == needed) DropUpperHalves(run);
      for (int64_t distance = run / 2; distance > 0; distance /= 2) Exchange(distance, false);
      run = std::min(2 * run, needed);
    }
    const Value tags = Slice(tags_, WholeWindow(2), {count, width_});
    return Cast(Apply(kAnd, tags, static_cast<double>(length_ - 1)), DType::kInt64);
  }

 private:
  // With the largest value there is, which as a key and a tag comes after every element.
  Value Padded(Value x, int64_t size) const {
    const Value whole = BroadcastTo(x, {size, width_});
    if (size == length_) return whole;
    const Value filling = Full(graph_, {x.dtype(), {length_ - size, width_}},
                               Scalar::Identity(Combiner::kMin, x.dtype()));
    return Assemble({length_, width_}, {whole, filling}, {WholeWindow(2), {{size, 0}, {1, 1}}});
  }

  Shape Halves(int64_t half) const { return {keys_.shape()[0] / (2 * half), 2, half, width_}; }

  // In each block of two halves, the lesser of each pair goes to the lower half. Partners are a
  // flipped view, so that this is one elementwise kernel.
  void Exchange(int64_t half, bool mirrored) {
    const Shape matrix = keys_.shape();
    const Shape shape = Halves(half);
    const Window flipped{{0, 1, mirrored ? half - 1 : 0, 0}, {1, -1, mirrored ? -1 : 1, 1}};
    const Value keys = Reshape(keys_, shape);
    const Value tags = Reshape(tags_, shape);
    const Value other_keys = Slice(keys, flipped, shape);
    const Value other_tags = Slice(tags, flipped, shape);
    const Value other_is_less =
        Select(Apply(kEqual, other_keys, keys), Apply(kLess, other_tags, tags),
               Apply(kLess, other_keys, keys));
    const Value is_lower = Apply(kEqual, Iota(graph_, {2, 1, 1}), 0.0);
    const Value swaps = Apply(kEqual, other_is_less, is_lower);
    keys_ = Reshape(Select(swaps, other_keys, keys), matrix);
    tags_ = Reshape(Select(swaps, other_tags, tags), matrix);
  }

  void DropUpperHalves(int64_t half) {
    const Shape shape = Halves(half);
    for (Value* x : {&keys_, &tags_}) {
      const Value lower = Slice(Reshape(*x, shape), WholeWindow(4), {shape[0], 1, half, width_});
      *x = Reshape(lower, {shape[0] * half, width_});
    }
  }

  Graph& graph_;
  int64_t length_;
  int64_t width_;
  Value keys_;
  Value tags_;
};

// The positions of the first `count` elements in order along the middle axis of three.
Value FirstByNetwork(Value x, Order order, int64_t count) {
  // Lines lie side by side, so that a pass has a long inner loop however near its partners are.
  const Shape& shape = x.shape();
  const Value columns = Reshape(Transpose(x, {1, 0, 2}), {shape[1], shape[0] * shape[2]});
  const Value first = Network(columns, order).Run(count);
  return Transpose(Reshape(first, {count, shape[0], shape[2]}), {1, 0, 2});
}

// The element that would come first of each group, which is axis 2.
Value LeaderOfEach(Value groups, Order order) {
  if (order == Order::kDescending) return Reduce(Combiner::kMax, groups, {2});
  if (!IsFloat(groups.dtype())) return Reduce(Combiner::kMin, groups, {2});
  const Value is_number = Apply(kEqual, groups, groups);
  const Value least =
      Reduce(Combiner::kMin, Select(is_number, groups, FullLike(groups, kInfinity)), {2});
  return Select(Reduce(Combiner::kMax, is_number, {2}), least, FullLike(least, std::nan("")));
}

// The same. The first few lie in the groups of neighbours whose leaders come first, so two short
// networks can stand in for a long one.
Value FirstPositions(const Tensor& x, Order order, int64_t count) {
  const auto [outer, size, inner] = std::tuple(x.shape()[0], x.shape()[1], x.shape()[2]);
  if (count == 0 || size < kMinSizeToGroup * count || x.element_count() == 0) {
    return FirstByNetwork(x.value, order, count);
  }
  const auto group_size =
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::sqrt(size / count))));
  const int64_t group_count = CeilDiv(size, group_size);
  const DType dtype = x.value.dtype();
  const bool descends = order == Order::kDescending;
  const Scalar last = IsFloat(dtype) && !descends
                          ? Scalar::Of(dtype, std::nan(""))
                          : Scalar::Identity(descends ? Combiner::kMax : Combiner::kMin, dtype);
  const Value filling =
      Full(x.graph(), {dtype, {outer, group_count * group_size - size, inner}}, last);
  const Tensor whole = size % group_size == 0 ? x : Concat({x, x.With(filling)}, 1);
  const Value groups = Reshape(whole.value, {outer, group_count, group_size, inner});
  const Value leaders = Reshape(LeaderOfEach(groups, order), {outer, group_count, inner});

  const auto take = [](Value from, Value positions) {
    return GatherInLines({from, from.dtype()}, positions, 1).value;
  };
  // In their own order again, so that equal elements keep theirs.
  const Value best = FirstByNetwork(leaders, order, count);
  const Value chosen = take(best, FirstByNetwork(best, Order::kAscending, count));
  const Value starts = Reshape(chosen, {outer, count, 1, inner}) * static_cast<double>(group_size);
  const Value candidates =
      Reshape(starts + Iota(x.graph(), {group_size, 1}), {outer, count * group_size, inner});
  return take(candidates, FirstByNetwork(take(whole.value, candidates), order, count));
}

}  // namespace

Sorted Sort(const Tensor& x, int64_t axis, Order order, std::optional<int64_t> count) {
  const int along = CheckAxis(axis, x.rank());
  const int64_t size = x.shape()[along];
  const int64_t kept = count.value_or(size);
  if (kept < 0 || kept > size) {
    Fail("expected k from 0 to the size of axis ", along, " of shape ", ShapeToString(x.shape()),
         ", found ", kept);
  }
  Shape shape = x.shape();
  const Shape lines = {ElementCount({shape.begin(), shape.begin() + along}), size,
                       ElementCount({shape.begin() + along + 1, shape.end()})};
  shape[along] = kept;
  const Value indices =
      Reshape(FirstPositions(Reshape(ToArithmetic(x), lines), order, kept), shape);
  return {GatherInLines(x, indices, along), {indices, DType::kInt64, x.weak}};
}

}  // namespace gradwire::language

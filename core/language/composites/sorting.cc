// A bitonic network finds the permutation, and one gather applies it. Only the gather has a
// derivative, so the passes of the network cost nothing backward.
#include "core/language/composites/sorting.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "core/language/composites/gather.h"
#include "core/language/composites/views.h"
#include "core/language/error.h"

namespace gradwire::language {
namespace {

using enum Elementwise;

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

}  // namespace

Sorted Sort(const Tensor& x, int64_t axis, Order order, std::optional<int64_t> count) {
  const int along = CheckAxis(axis, x.rank());
  const int64_t size = x.shape()[along];
  const int64_t kept = count.value_or(size);
  if (kept < 0 || kept > size) {
    Fail("expected k from 0 to the size of axis ", along, " of shape ", ShapeToString(x.shape()),
         ", found ", kept);
  }
  // Lines lie side by side, so that a pass has a long inner loop however near its partners are.
  const Tensor lines = MoveAxis(ToArithmetic(x), {along}, {0});
  Shape shape = lines.shape();
  shape[0] = 1;
  const Value columns = Reshape(lines.value, {size, ElementCount(shape)});
  shape[0] = kept;
  const Tensor positions{Reshape(Network(columns, order).Run(kept), shape), DType::kInt64, x.weak};
  const Tensor indices = MoveAxis(positions, {0}, {along});
  return {GatherInLines(x, indices.value, along), indices};
}

}  // namespace gradwire::language

#include "core/language/composites/pooling.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/base/math.h"
#include "core/language/composites/sliding.h"
#include "core/language/error.h"

namespace gradwire::language {
namespace {

using enum Elementwise;

// A smaller window is taken a position at a time, so that pooling is one elementwise expression.
constexpr int64_t kMaxTaps = 9;

Tensor LowestLike(const Tensor& x) {
  const DType dtype = x.value.dtype();
  return x.With(Full(x.graph(), {dtype, {}}, Scalar::Identity(Combiner::kMax, dtype)));
}

Value Wins(Value x, Value largest) {
  return Apply(kOr, Apply(kEqual, x, largest), Apply(kNotEqual, x, x));
}

// The windows over one shape. Each channel counts as an image of its own.
class Pooling {
 public:
  Pooling(const Tensor& x, const PoolOptions& options) {
    const int rank = options.size.size() == 1 ? x.rank() - 2 : Count(options.size);
    if (rank < 1 || rank > kMaxSpatialAxes || x.rank() <= rank || x.rank() > rank + 2) {
      Fail("expected a batch, channels and 1 to 3 spatial axes, found shape ",
           ShapeToString(x.shape()), " for the size ", ShapeToString(options.size));
    }
    leading_.assign(x.shape().begin(), x.shape().end() - rank);
    spatial_ = LastSizes(x.shape(), rank);
    sliding_ = {ForEachAxis(options.size, rank, 1, "size"),
                ForEachAxis(options.stride, rank, 1, "stride"),
                ForEachAxis(options.dilation, rank, 1, "dilation")};
    const Dims widths = ForEachAxis(options.padding, rank, 0, "padding");
    asked_ = padding_ = options.sides.value_or(Padding{widths, widths});
    for (int axis = 0; axis < rank; ++axis) {
      if (2 * widths[axis] > sliding_.size[axis]) {
        Fail("expected a padding of at most half the size ", ShapeToString(sliding_.size),
             ", found ", ShapeToString(widths));
      }
      if (options.ceil_mode) padding_.after[axis] += Overhang(axis);
      window_axes_.push_back(1 + rank + axis);
    }
    places_ = sliding_.Places(spatial_, padding_);
  }

  bool is_padded() const {
    const Dims none(sliding_.rank(), 0);
    return padding_.before != none || padding_.after != none;
  }
  const Shape& places() const { return places_; }
  int64_t window_size() const { return ElementCount(sliding_.size); }

  Value Windows(const Tensor& x, const Tensor& fill) const {
    const Value images = Reshape(x.value, Joined({{ElementCount(leading_)}, spatial_, {1}}));
    return Unfold(PadImages(x.With(images), padding_, fill).value, sliding_);
  }

  Value WindowsOverLowest(const Tensor& x) const { return Windows(x, LowestLike(x)); }

  // Which elements of the windows are not filling. The padding that was asked for may count too.
  Value Present(Graph& graph, bool with_padding) const {
    Shape spatial = spatial_;
    Padding rest = padding_;
    for (int axis = 0; with_padding && axis < sliding_.rank(); ++axis) {
      spatial[axis] += asked_.before[axis] + asked_.after[axis];
      rest.after[axis] -= asked_.after[axis];
      rest.before[axis] = 0;
    }
    const Tensor all{Full(graph, {DType::kBool, Joined({{1}, spatial, {1}})}, 1.0), DType::kBool};
    return Unfold(PadImages(all, rest, Number(graph, false)).value, sliding_);
  }

  std::vector<Value> Taps(const Tensor& x, const Tensor& fill) const {
    const Dims none(x.rank() - sliding_.rank(), 0);
    const Padding padding = {Joined({none, padding_.before}), Joined({none, padding_.after})};
    return TapsOf(is_padded() ? PadWith(x, padding, fill).value : x.value, sliding_);
  }

  std::vector<Value> PresentTaps(Graph& graph) const {
    return Taps({Full(graph, {DType::kBool, spatial_}, 1.0), DType::kBool}, Number(graph, false));
  }

  // Each element's number in its window.
  Value Positions(Graph& graph) const { return Iota(graph, Joined({sliding_.size, {1}})); }

  Value Combine(Combiner combiner, Value windows) const {
    return Reduce(combiner, windows, window_axes_);
  }
  Value Finish(Value combined) const { return Reshape(combined, Joined({leading_, places_})); }

  Value Sums(const Tensor& x) const {
    const Tensor zero = Number(x.graph(), false);
    if (window_size() > kMaxTaps) return Finish(Combine(Combiner::kSum, Windows(x, zero)));
    const std::vector<Value> taps = Taps(x, zero);
    return std::accumulate(taps.begin() + 1, taps.end(), taps[0]);
  }

 private:
  // How far past the padding one more window reaches, if it starts before the end of x.
  int64_t Overhang(int axis) const {
    const int64_t stride = sliding_.stride[axis];
    const int64_t end = padding_.before[axis] + spatial_[axis];
    const int64_t slack = end + padding_.after[axis] - sliding_.Span(axis);
    const int64_t start = RoundUp(std::max<int64_t>(slack, 0), stride);
    return start < end && start - slack < stride ? start - slack : 0;
  }

  Shape leading_;
  Shape spatial_;
  Shape places_;
  Sliding sliding_;
  Padding asked_;
  Padding padding_;  // With what a last window hangs over the end.
  Dims window_axes_;
};

Value AtMaximaOfTaps(const Pooling& pooling, const Tensor& x, const Tensor& values) {
  const std::vector<Value> taps = pooling.Taps(x, LowestLike(x));
  const std::vector<Value> offers = pooling.Taps(values, LowestLike(values));
  const std::vector<Value> present = pooling.PresentTaps(x.graph());
  Value largest = taps[0];
  for (int i = 1; i < Count(taps); ++i) largest = Apply(kMaximum, largest, taps[i]);
  // Without padding, the last wins where no other does.
  Value chosen = pooling.is_padded() ? FullLike(offers[0], 0) : offers.back();
  for (int i = Count(taps) - (pooling.is_padded() ? 1 : 2); i >= 0; --i) {
    const Value wins = Wins(taps[i], largest);
    chosen = Select(pooling.is_padded() ? Apply(kAnd, wins, present[i]) : wins, offers[i], chosen);
  }
  return chosen;
}

}  // namespace

// A maximum would share its derivative among ties, so the winner is found and then selected.
Tensor MaxPool(const Tensor& x, const PoolOptions& options) {
  if (IsFloat(x.dtype)) return AtMaxima(x, x, options);
  const Pooling pooling(x, options);
  return x.With(pooling.Finish(pooling.Combine(Combiner::kMax, pooling.WindowsOverLowest(x))));
}

Tensor AtMaxima(const Tensor& x, const Tensor& values, const PoolOptions& options) {
  Graph& graph = x.graph();
  const Pooling pooling(x, options);
  if (pooling.window_size() <= kMaxTaps) return values.With(AtMaximaOfTaps(pooling, x, values));
  const Value windows = pooling.WindowsOverLowest(x);
  const Value largest = pooling.Combine(Combiner::kMax, windows);
  Value wins = Wins(windows, largest);
  if (pooling.is_padded()) wins = Apply(kAnd, wins, pooling.Present(graph, false));
  const Value positions = pooling.Positions(graph);
  const Value first = pooling.Combine(
      Combiner::kMin, Select(wins, positions, Integer(graph, pooling.window_size())));
  const Value chosen = Select(Apply(kEqual, positions, first), pooling.WindowsOverLowest(values),
                              Full(graph, {values.value.dtype(), {}}, 0.0));
  return values.With(pooling.Finish(pooling.Combine(Combiner::kSum, chosen)));
}

Tensor AvgPool(const Tensor& x, const PoolOptions& options, bool counts_padding) {
  Graph& graph = x.graph();
  const Pooling pooling(x, options);
  const Tensor real = ToFloat(x);
  const Value total = pooling.Sums(real);
  if (!pooling.is_padded() || (counts_padding && !options.ceil_mode)) {
    return real.With(total / static_cast<double>(pooling.window_size()));
  }
  const Value present = Cast(pooling.Present(graph, counts_padding), total.dtype());
  return real.With(total / Reshape(pooling.Combine(Combiner::kSum, present), pooling.places()));
}

}  // namespace gradwire::language

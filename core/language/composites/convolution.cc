// A convolution is one matmul for all the groups, between the kernel and a matrix of patches. A
// depthwise one is a sum of shifted images.
#include "core/language/composites/convolution.h"

#include <algorithm>
#include <vector>

#include "core/autodiff/marks.h"
#include "core/base/math.h"
#include "core/language/composites/sliding.h"
#include "core/language/composites/views.h"
#include "core/language/error.h"

namespace gradwire::language {
namespace {

constexpr int64_t kMaxDepthwiseTaps = 49;
constexpr int64_t kMinDepthwiseElements = int64_t{1} << 15;
constexpr int64_t kLongImageRow = 48;

enum class Direction : uint8_t { kForward, kTransposed };

// Checked operands of one float type, and the ways between their layouts and the matmul's.
class Convolution {
 public:
  Convolution(const Tensor& x, const Tensor& kernel, const ConvOptions& options,
              Direction direction)
      : rank_(kernel.rank() - 2), groups_(options.groups), is_batched_(x.rank() == kernel.rank()) {
    CheckOperands(x, kernel, options.bias, direction);
    ElementType type = CommonType({x, kernel, options.bias.value_or(x)});
    if (!IsFloat(type.dtype)) type.dtype = DType::kFloat32;
    x_ = Convert(is_batched_ ? x : ExpandDims(x, {0}), type);
    kernel_ = Convert(kernel, type);
    if (options.bias) bias_ = Convert(*options.bias, type).value;
    sliding_ = {ForEachAxis(LastSizes(kernel.shape(), rank_), rank_, 1, "kernel size"),
                ForEachAxis(options.stride, rank_, 1, "stride"),
                ForEachAxis(options.dilation, rank_, 1, "dilation")};
  }

  int rank() const { return rank_; }
  const Sliding& sliding() const { return sliding_; }
  int64_t batch() const { return x_.shape()[0]; }
  Shape spatial() const { return LastSizes(x_.shape(), rank_); }

  // x as (groups * batch, spatial..., channels of a group).
  Tensor Images() const {
    const int64_t channels = x_.shape()[1] / groups_;
    const Tensor split = Reshape(x_, {batch(), groups_, channels, ElementCount(spatial())});
    return Reshape(Transpose(split, Dims{1, 0, 3, 2}),
                   Joined({{groups_ * batch()}, spatial(), {channels}}));
  }

  // The kernel as (groups, a group's part of its axis 0, size... and its axis 1).
  Value Weights() const {
    const int64_t rows = kernel_.shape()[0] / groups_;
    const int64_t columns = kernel_.shape()[1];
    const int64_t taps = ElementCount(sliding_.size);
    const Value split = Reshape(kernel_.value, {groups_, rows, columns, taps});
    return Reshape(Transpose(split, {0, 1, 3, 2}), {groups_, rows, taps * columns});
  }

  // The result, from its elements in the order that Images has.
  Tensor Finish(Value images, const Shape& spatial, int64_t channels) const {
    Value split = Reshape(images, {groups_, batch(), ElementCount(spatial), channels});
    if (bias_) split = split + Reshape(*bias_, {groups_, 1, 1, channels});
    const Shape leading = is_batched_ ? Shape{batch()} : Shape{};
    return x_.With(
        Reshape(Transpose(split, {1, 0, 3, 2}), Joined({leading, {groups_ * channels}, spatial})));
  }

  // With one channel in and out, a group's product would be a matrix times a vector. But a tap
  // costs launches, which a small result doesn't repay.
  bool IsDepthwise(const Shape& places) const {
    const int64_t taps = ElementCount(sliding_.size);
    return kernel_.shape()[0] == groups_ && kernel_.shape()[1] == 1 && taps <= kMaxDepthwiseTaps &&
           ElementCount(places) >= taps && x_.element_count() >= kMinDepthwiseElements;
  }

  // Where the image's rows are short, the copy that pads it also puts its channels last. For that
  // they are merged with the last spatial axis, or the copy would keep the order that x has.
  Tensor PaddedForTaps(const Padding& padding) const {
    const Tensor zero = Number(x_.graph(), false);
    Padding all = {Joined({{0, 0}, padding.before}), Joined({{0, 0}, padding.after})};
    if (x_.shape().back() >= std::min(groups_, kLongImageRow)) return PadWith(x_, all, zero);
    Shape merged = Joined({{batch()}, spatial()});
    merged.back() *= groups_;
    for (Dims* widths : {&all.before, &all.after}) {
      widths->erase(widths->begin());
      CheckShape({widths->back(), groups_});
      widths->back() *= groups_;
    }
    const Tensor padded = PadWith(Reshape(MoveAxis(x_, {1}, {-1}), merged), all, zero);
    Shape split = Joined({padded.shape(), {groups_}});
    split[rank_] /= groups_;
    return MoveAxis(Reshape(padded, split), {-1}, {1});
  }

  Tensor Depthwise(const Padding& padding) const {
    const Shape by_channel = Joined({{groups_}, Shape(rank_, 1)});
    const std::vector<Value> taps = TapsOf(PaddedForTaps(padding).value, sliding_);
    const Tensor weights = Reshape(kernel_, {groups_, Count(taps)});
    const auto term = [&](int i) {
      return IeeeProduct(taps[i], Reshape(Narrow(weights, 1, i, 1), by_channel).value);
    };
    Value sum = term(0);
    for (int i = 1; i < Count(taps); ++i) sum = sum + term(i);
    if (bias_) sum = sum + Reshape(*bias_, by_channel);
    return is_batched_ ? x_.With(sum) : Squeeze(x_.With(sum), Dims{0});
  }

 private:
  void CheckOperands(const Tensor& x, const Tensor& kernel, const std::optional<Tensor>& bias,
                     Direction direction) const {
    const auto fail = [&](const auto&... expected) {
      Fail("expected ", expected..., ", found x of shape ", ShapeToString(x.shape()),
           " and a kernel of shape ", ShapeToString(kernel.shape()));
    };
    if (rank_ < 1 || rank_ > kMaxSpatialAxes) fail("a kernel of 3 to 5 axes");
    if (!is_batched_ && x.rank() != rank_ + 1) {
      fail("x with a batch, channels and ", rank_, " spatial axes");
    }
    if (groups_ < 1 || groups_ > kMaxElements) Fail("expected positive groups, found ", groups_);
    if (kernel.shape()[0] % groups_ != 0) {
      fail("a kernel whose first axis divides into ", groups_, " groups");
    }
    CheckShape({groups_, kernel.shape()[1]});
    const int64_t first = kernel.shape()[0];
    const int64_t second = kernel.shape()[1] * groups_;
    const int64_t inputs = direction == Direction::kForward ? second : first;
    const int64_t outputs = direction == Direction::kForward ? first : second;
    if (x.shape()[is_batched_ ? 1 : 0] != inputs) {
      fail(inputs, " channels in x, before its spatial axes");
    }
    if (bias && bias->shape() != Shape{outputs}) {
      Fail("expected a bias of shape ", ShapeToString({outputs}), ", found ",
           ShapeToString(bias->shape()));
    }
  }

  int rank_;  // Of the spatial axes.
  int64_t groups_;
  bool is_batched_;
  Tensor x_;
  Tensor kernel_;
  std::optional<Value> bias_;
  Sliding sliding_;
};

Padding PaddingFor(const std::optional<Dims>& given, const Sliding& sliding) {
  if (given) {
    const Dims widths = ForEachAxis(*given, sliding.rank(), 0, "padding");
    return {widths, widths};
  }
  if (sliding.stride != Dims(sliding.rank(), 1)) {
    Fail("expected a stride of 1 with padding 'same', found ", ShapeToString(sliding.stride));
  }
  Padding padding;
  for (int axis = 0; axis < sliding.rank(); ++axis) {
    padding.before.push_back((sliding.Span(axis) - 1) / 2);
    padding.after.push_back(sliding.Span(axis) / 2);
  }
  return padding;
}

}  // namespace

Tensor Conv(const Tensor& x, const Tensor& kernel, const ConvOptions& options) {
  const Convolution conv(x, kernel, options, Direction::kForward);
  const Padding padding = PaddingFor(options.padding, conv.sliding());
  const Shape places = conv.sliding().Places(conv.spatial(), padding);
  if (conv.IsDepthwise(places)) return conv.Depthwise(padding);
  const Tensor padded = PadImages(conv.Images(), padding, Number(x.graph(), false));
  const Value patches = Unfold(padded.value, conv.sliding());
  const Value weights = Transpose(conv.Weights(), {0, 2, 1});
  const Shape matrices = {options.groups, conv.batch() * ElementCount(places), weights.shape()[1]};
  return conv.Finish(Matmul(Reshape(patches, matrices), weights), places, weights.shape()[2]);
}

Tensor ConvTranspose(const Tensor& x, const Tensor& kernel, const ConvOptions& options,
                     const Dims& output_padding) {
  const Convolution conv(x, kernel, options, Direction::kTransposed);
  const Sliding& sliding = conv.sliding();
  const Dims cropped = PaddingFor(options.padding, sliding).before;
  const Dims added = ForEachAxis(output_padding, conv.rank(), 0, "output_padding");
  const Shape places = conv.spatial();
  if (ElementCount(places) == 0) {
    Fail("expected spatial sizes other than 0, found x of shape ", ShapeToString(x.shape()));
  }
  Shape whole;
  Shape kept;
  for (int axis = 0; axis < conv.rank(); ++axis) {
    if (added[axis] >= std::max(sliding.stride[axis], sliding.dilation[axis])) {
      Fail("expected an output_padding below the stride or the dilation, found ", added[axis]);
    }
    CheckShape({places[axis], sliding.stride[axis]});
    whole.push_back((places[axis] - 1) * sliding.stride[axis] + sliding.Span(axis) + added[axis]);
    kept.push_back(whole[axis] - 2 * cropped[axis]);
  }
  if (*std::min_element(kept.begin(), kept.end()) < 1) {
    Fail("expected a padding that leaves some of the result, found spatial sizes ",
         ShapeToString(kept), " for x of shape ", ShapeToString(x.shape()));
  }

  const Value weights = conv.Weights();
  const Value rows =
      Reshape(conv.Images().value,
              {options.groups, conv.batch() * ElementCount(places), weights.shape()[1]});
  const int64_t batch = options.groups * conv.batch();
  const int64_t channels = kernel.shape()[1];
  const Value patches =
      Reshape(Matmul(rows, weights), Joined({{batch}, places, sliding.size, {channels}}));
  const Value images =
      Slice(Fold(patches, sliding, whole), {Joined({{0}, cropped, {0}}), Dims(conv.rank() + 2, 1)},
            Joined({{batch}, kept, {channels}}));
  return conv.Finish(images, kept, channels);
}

}  // namespace gradwire::language

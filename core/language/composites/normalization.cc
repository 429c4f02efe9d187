#include "core/language/composites/normalization.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/language/composites/elementwise.h"
#include "core/language/composites/reductions.h"
#include "core/language/composites/views.h"
#include "core/language/error.h"

namespace gradwire::language {
namespace {

using enum Elementwise;

// x as a float that is as wide as what it is about to meet.
Tensor Promoted(const Tensor& x, const Affine& affine) {
  return ToFloat(Convert(x, CommonType({x, affine.scale.value_or(x), affine.shift.value_or(x)})));
}

Tensor Centred(const Tensor& x, const Dims& axes) {
  return x.With(x.value - Mean(x, {axes, true}).value);
}

Tensor MeanSquare(const Tensor& x, const Dims& axes) { return Mean(Square(x), {axes, true}); }

double Checked(double eps) {
  if (std::isnan(eps) || eps < 0) Fail("expected an eps that is not negative, found ", eps);
  return eps;
}

Tensor OverRoot(const Tensor& x, const Tensor& variance, double eps) {
  return Binary(kMultiply, x, Rsqrt(variance.With(variance.value + Checked(eps))));
}

// x / sqrt(mean(x * x) + eps), even where the squares would overflow.
Tensor OverOwnRoot(const Tensor& x, const Dims& axes, double eps) {
  const Value shrink = 1 / Apply(kMaximum, ScaleForSquares(x, axes), 1);
  const Tensor small = x.With(x.value * shrink);
  const Value variance = MeanSquare(small, axes).value + Checked(eps) * shrink * shrink;
  return Binary(kMultiply, small, Rsqrt(x.With(variance)));
}

Tensor Standardised(const Tensor& x, const Dims& axes, double eps) {
  return OverOwnRoot(Centred(x, axes), axes, eps);
}

Tensor ScaleAndShift(Tensor x, const Affine& affine) {
  if (affine.scale) x = Binary(kMultiply, x, BroadcastTo(*affine.scale, x.shape()));
  if (affine.shift) x = Binary(kAdd, x, BroadcastTo(*affine.shift, x.shape()));
  return x;
}

Dims AxesCovered(const Tensor& x, const Affine& affine) {
  if (x.rank() == 0) Fail("expected at least one axis, found shape ()");
  int count = 1;
  for (const std::optional<Tensor>& part : {affine.scale, affine.shift}) {
    if (!part) continue;
    if (part->rank() > x.rank() || part->shape() != LastSizes(x.shape(), part->rank())) {
      Fail("expected a scale or shift with the last sizes of ", ShapeToString(x.shape()),
           ", found ", ShapeToString(part->shape()), "; with axis=... it may broadcast");
    }
    count = std::max(count, part->rank());
  }
  return LastSizes(AllAxes(x.rank()), count);
}

int64_t ChannelsOf(const Tensor& x) {
  if (x.rank() < 2) Fail("expected a batch and channels, found shape ", ShapeToString(x.shape()));
  return x.shape()[1];
}

// A number for each channel of x, shaped to broadcast against it.
Tensor ByChannel(const Tensor& numbers, const Tensor& x, absl::string_view name) {
  if (numbers.shape() != Shape{ChannelsOf(x)}) {
    Fail("expected a ", name, " for each of the ", ChannelsOf(x), " channels of ",
         ShapeToString(x.shape()), ", found shape ", ShapeToString(numbers.shape()));
  }
  return Reshape(numbers, Joined({numbers.shape(), Shape(x.rank() - 2, 1)}));
}

Affine ByChannel(Affine affine, const Tensor& x) {
  if (affine.scale) affine.scale = ByChannel(*affine.scale, x, "scale");
  if (affine.shift) affine.shift = ByChannel(*affine.shift, x, "shift");
  return affine;
}

Statistics ByChannel(const Statistics& statistics, const Tensor& x) {
  return {ToFloat(ByChannel(statistics.mean, x, "running mean")),
          ToFloat(ByChannel(statistics.variance, x, "running variance"))};
}

// All but the channels.
Dims BatchAxes(const Tensor& x) {
  if (ChannelsOf(x) > 0 && x.element_count() == ChannelsOf(x)) {
    Fail("expected more than one value for each channel in training, found shape ",
         ShapeToString(x.shape()));
  }
  Dims axes = AllAxes(x.rank());
  axes.erase(axes.begin() + 1);
  return axes;
}

}  // namespace

Tensor LayerNorm(const Tensor& x, const Affine& affine, double eps,
                 const std::optional<Dims>& axes) {
  const Dims over = axes ? *axes : AxesCovered(x, affine);
  return ScaleAndShift(Standardised(Promoted(x, affine), over, eps), affine);
}

Tensor RmsNorm(const Tensor& x, const std::optional<Tensor>& scale, std::optional<double> eps,
               const std::optional<Dims>& axes) {
  const Affine affine{.scale = scale};
  const Dims over = axes ? *axes : AxesCovered(x, affine);
  const Tensor real = Promoted(x, affine);
  const double epsilon = real.dtype == DType::kFloat64 ? std::numeric_limits<double>::epsilon()
                                                       : std::numeric_limits<float>::epsilon();
  return ScaleAndShift(OverOwnRoot(real, over, eps.value_or(epsilon)), affine);
}

Tensor GroupNorm(const Tensor& x, int64_t groups, const Affine& affine, double eps) {
  if (groups < 1 || ChannelsOf(x) % groups != 0) {
    Fail("expected groups that divide the ", ChannelsOf(x), " channels of ",
         ShapeToString(x.shape()), " evenly, found ", groups);
  }
  const int64_t members = ElementCount(LastSizes(x.shape(), x.rank() - 1)) / groups;
  const Tensor grouped = Reshape(Promoted(x, affine), {x.shape()[0], groups, members});
  return ScaleAndShift(Reshape(Standardised(grouped, {2}, eps), x.shape()), ByChannel(affine, x));
}

Tensor BatchNorm(const Tensor& x, const std::optional<Statistics>& statistics, const Affine& affine,
                 double eps) {
  const Affine by_channel = ByChannel(affine, x);
  const Tensor real = Promoted(x, affine);
  if (!statistics) {
    // Not Standardised, whose guard would here take one more pass over memory.
    const Tensor centred = Centred(real, BatchAxes(x));
    return ScaleAndShift(OverRoot(centred, MeanSquare(centred, BatchAxes(x)), eps), by_channel);
  }
  const auto [mean, variance] = ByChannel(*statistics, x);
  return ScaleAndShift(OverRoot(Binary(kSubtract, real, mean), variance, eps), by_channel);
}

Statistics UpdateStatistics(const Tensor& x, const Statistics& running, double momentum) {
  if (std::isnan(momentum) || momentum < 0 || momentum > 1) {
    Fail("expected a momentum from 0 to 1, found ", momentum);
  }
  const Statistics old = ByChannel(running, x);
  const Dims axes = BatchAxes(x);
  if (x.element_count() == 0) return running;
  const auto moved = [&](const Tensor& from, const Tensor& towards) {
    const ElementType type = from.weak ? TypeOf(towards) : TypeOf(from);
    const Tensor target = Convert(Unary(kStopGradient, towards), type);
    return Ravel(target.With((1 - momentum) * Convert(from, type).value + momentum * target.value));
  };
  // The same nodes as BatchNorm's, which the graph then holds once.
  const Tensor real = ToFloat(x);
  const Tensor biased = MeanSquare(Centred(real, axes), axes);
  const double count = static_cast<double>(x.element_count()) / static_cast<double>(ChannelsOf(x));
  return {moved(old.mean, Mean(real, {axes, true})),
          moved(old.variance, biased.With(biased.value * (count / (count - 1))))};
}

}  // namespace gradwire::language

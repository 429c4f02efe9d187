// Normalizing layers. They compute in float32 at least, whatever their `stash_type`.
#include "core/language/composites/normalization.h"

#include <array>

#include "core/language/composites/reductions.h"
#include "core/onnx/operators/operator.h"

namespace gradwire::onnx {
namespace {

using enum Elementwise;

double Epsilon(const Operation& op) { return op.Real("epsilon", 1e-5F); }

// From the attribute `axis` on.
Dims TrailingAxes(const Operation& op) {
  const int rank = op[0].rank();
  return LastSizes(AllAxes(rank), rank - CheckAxis(op.Int("axis", -1), rank));
}

// The mean and the biased variance. Layers add the same nodes, which the graph then holds once.
language::Statistics Moments(const Tensor& x, const Dims& axes) {
  const Tensor real = ToFloat(x);
  const Tensor mean = Mean(real, {axes, true});
  return {mean, Mean(Square(real.With(real.value - mean.value)), {axes, true})};
}

Results LowerBatchNormalization(Operation& op) {
  if (!op.Flag("spatial", true)) Fail("only spatial=1 is supported");
  const Tensor x = op[0].rank() == 1 ? ExpandDims(op[0], {1}) : op[0];
  const language::Statistics running = {op[3], op[4]};
  const auto normalized = [&](const std::optional<language::Statistics>& by) {
    const Tensor y = BatchNorm(x, by, {op[1], op[2]}, Epsilon(op));
    return Convert(Reshape(y, op[0].shape()), TypeOf(x));
  };
  const Tensor by_running = normalized(running);  // Checks the statistics' shapes.
  const bool own_mode = op.opset() < 14 ? op.output_count() > 1 : op.Flag("training_mode");
  if (!op.mode().training.value_or(own_mode)) return {by_running, op[3], op[4], op[3], op[4]};

  const Tensor y = normalized(std::nullopt);
  Dims axes = AllAxes(x.rank());
  axes.erase(axes.begin() + 1);
  const language::Statistics moments = Moments(x, axes);
  const Tensor mean = Ravel(moments.mean);
  const Tensor variance = Ravel(moments.variance);
  const double momentum = x.element_count() == 0 ? 1 : op.Real("momentum", 0.9F);
  const auto or_same = [&](const Tensor& batch, const Tensor& old) {
    return x.element_count() == 0 ? old : Convert(batch, TypeOf(old));
  };
  const double count = static_cast<double>(x.element_count()) / static_cast<double>(x.shape()[1]);
  const double correction = op.mode().is_from_pytorch ? count / (count - 1) : 1;
  op.MoveStatistic(3, {or_same(mean, op[3]), momentum});
  op.MoveStatistic(4, {or_same(variance.With(variance.value * correction), op[4]), momentum});
  const auto moved = [&](const Tensor& old, const Tensor& batch) {
    return Binary(kAdd, Binary(kMultiply, old, op.Number(momentum)),
                  Binary(kMultiply, or_same(batch, old), op.Number(1 - momentum)));
  };
  return {y, moved(op[3], mean), moved(op[4], variance), mean, variance};
}

Results LowerLayerNormalization(Operation& op) {
  const Dims axes = TrailingAxes(op);
  const Tensor y = LayerNorm(op[0], {op[1], op.Optional(2)}, Epsilon(op), axes);
  if (op.output_count() == 1) return {y};
  const auto [mean, variance] = Moments(op[0], axes);
  const language::ElementType stash = {op.HasAttribute("stash_type") ? op.Type("stash_type")
                                                                     : DType::kFloat32};
  return {y, Convert(mean, stash),
          Convert(Rsqrt(variance.With(variance.value + Epsilon(op))), stash)};
}

Results LowerRmsNormalization(Operation& op) {
  return {Convert(RmsNorm(op[0], op[1], Epsilon(op), TrailingAxes(op)), TypeOf(op[1]))};
}

int64_t ChannelCount(const Operation& op) {
  if (op[0].rank() < 2) Fail("expected a batch and channels");
  return op[0].shape()[1];
}

Results LowerInstanceNormalization(Operation& op) {
  return {GroupNorm(op[0], ChannelCount(op), {op[1], op[2]}, Epsilon(op))};
}

// Before opset 21, the scale and the bias have a number for each group.
Results LowerGroupNormalization(Operation& op) {
  const int64_t groups = op.Int("num_groups");
  const auto by_channel = [&](const Tensor& numbers) {
    const bool by_group = op.opset() < 21 && groups > 0 && numbers.shape() == Shape{groups};
    return by_group ? Repeat(numbers, ChannelCount(op) / groups, 0) : numbers;
  };
  return {GroupNorm(op[0], groups, {by_channel(op[1]), by_channel(op[2])}, Epsilon(op))};
}

Results LowerLpNormalization(Operation& op) {
  const int64_t p = op.Int("p", 2);
  if (p != 1 && p != 2) Fail("expected a p of 1 or 2, found ", p);
  const language::Over over = {Dims{op.Int("axis", -1)}, true};
  const Tensor norm = p == 1 ? Sum(Unary(kAbs, op[0]), over) : Norm(op[0], over);
  const Tensor is_zero = Binary(kEqual, norm, op.Zero());
  return {Where(is_zero, op.Zero(), Binary(kDivide, op[0], Where(is_zero, op.Number(1), norm)))};
}

constexpr auto kNormalizationRows = std::to_array<Operator>({
    {"BatchNormalization", 7, "xxxrr", "epsilon momentum spatial training_mode",
     LowerBatchNormalization},
    {"GroupNormalization", 18, "xxx", "epsilon num_groups stash_type", LowerGroupNormalization},
    {"InstanceNormalization", 6, "xxx", "epsilon", LowerInstanceNormalization},
    {"LayerNormalization", 17, "xx|x", "axis epsilon stash_type", LowerLayerNormalization},
    {"LpNormalization", 1, "x", "axis p", LowerLpNormalization},
    {"RMSNormalization", 23, "xx", "axis epsilon stash_type", LowerRmsNormalization},
});

}  // namespace

absl::Span<const Operator> NormalizationOperators() { return kNormalizationRows; }

}  // namespace gradwire::onnx

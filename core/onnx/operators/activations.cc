#include "core/onnx/operators/activations.h"

#include <array>

#include "core/onnx/operators/operator.h"

namespace gradwire::onnx {
namespace {

using enum Elementwise;

Results LowerCelu(Operation& op) {
  const Tensor alpha = op.Number(op.Real("alpha", 1));
  const Tensor is_positive = Binary(kLess, op.Zero(), op[0]);
  const Tensor below = Binary(kDivide, Where(is_positive, op.Zero(), op[0]), alpha);
  return {Where(is_positive, op[0], Binary(kMultiply, Unary(kExpm1, below), alpha))};
}

Results LowerSelu(Operation& op) {
  const Tensor elu = Elu(op[0], op.Number(op.Real("alpha", 1.6732632F)));
  return {Binary(kMultiply, elu, op.Number(op.Real("gamma", 1.050701F)))};
}

Results LowerGelu(Operation& op) {
  return {op.Choice("approximate", {"none", "tanh"}) == "tanh" ? TanhGelu(op[0]) : Gelu(op[0])};
}

Results LowerHardSigmoid(Operation& op) {
  return {
      HardSigmoid(op[0], op.Real("alpha", kHardSigmoidAlpha), op.Real("beta", kHardSigmoidBeta))};
}

Results LowerPRelu(Operation& op) {
  const Tensor sloped = Binary(kMultiply, op[0], BroadcastTo(op[1], op[0].shape()));
  return {Where(Binary(kLess, op.Zero(), op[0]), op[0], sloped)};
}

// Before opset 13, all the axes from `axis` on count as one.
template <Tensor (*kFunction)(const Tensor&, const language::Over&)>
Results LowerSoftmax(Operation& op) {
  const int rank = op[0].rank();
  const int axis = CheckAxis(op.Int("axis", op.opset() < 13 ? 1 : -1), rank);
  return {kFunction(op[0], {op.opset() < 13 ? LastSizes(AllAxes(rank), rank - axis) : Dims{axis}})};
}

// The call's seed decides the draws, so the node's own is not read.
Results LowerDropout(Operation& op) {
  const Tensor& x = op[0];
  const bool own_mode = op.Has(2) && op.KnownInt(2) != 0;
  const auto results = [&](const Tensor& y, const Tensor& kept) -> Results {
    return {y, Convert(BroadcastTo(kept, x.shape()), {op.opset() < 10 ? x.dtype : DType::kBool})};
  };
  if (!op.mode().training.value_or(own_mode)) return results(x, op.Number(1));

  const Tensor ratio = op.Has(1) ? Reshape(op[1], {}) : op.Number(op.Real("ratio", 0.5));
  const Tensor kept = Binary(kLessEqual, ratio, op.Uniform(x.shape()));
  const Tensor share = Convert(Binary(kSubtract, op.Number(1), ratio), TypeOf(x));
  return results(Where(kept, Binary(kDivide, x, share), op.Zero()), kept);
}

constexpr auto kActivationRows = std::to_array<Operator>({
    {"Celu", 12, "x", "alpha", LowerCelu},
    {"Dropout", 7, "x|sk", "ratio seed", LowerDropout},
    {"Elu", 6, "x", "alpha",
     [](Operation& op) -> Results { return {Elu(op[0], op.Number(op.Real("alpha", 1)))}; }},
    {"Gelu", 20, "x", "approximate", LowerGelu},
    {"HardSigmoid", 6, "x", "alpha beta", LowerHardSigmoid},
    {"HardSwish", 14, "x", "",
     [](Operation& op) -> Results {
       return {Binary(kMultiply, op[0], HardSigmoid(op[0], 1.0 / 6, 0.5))};
     }},
    {"LeakyRelu", 6, "x", "alpha",
     [](Operation& op) -> Results {
       return {LeakyRelu(op[0], op.Number(op.Real("alpha", kLeakyReluAlpha)))};
     }},
    {"LogSoftmax", 1, "x", "axis", LowerSoftmax<PreciseLogSoftmax>},
    {"Mish", 18, "x", "",
     [](Operation& op) -> Results {
       return {Binary(kMultiply, op[0], Unary(kTanh, Softplus(op[0])))};
     }},
    {"PRelu", 7, "xx", "", LowerPRelu},
    {"Selu", 6, "x", "alpha gamma", LowerSelu},
    {"Softmax", 1, "x", "axis", LowerSoftmax<language::Softmax>},
    {"Softplus", 1, "x", "", [](Operation& op) -> Results { return {Softplus(op[0])}; }},
    {"Softsign", 1, "x", "", [](Operation& op) -> Results { return {Softsign(op[0])}; }},
});

}  // namespace

Tensor HardSigmoid(const Tensor& x, double alpha, double beta) {
  const Tensor real = ToFloat(x);
  return Clip(real.With(alpha * real.value + beta), language::Number(x.graph(), 0.0),
              language::Number(x.graph(), 1.0));
}

Tensor PreciseLogSoftmax(const Tensor& x, const language::Over& over) {
  if (x.element_count() == 0) return LogSoftmax(x, over);
  const Tensor real = ToFloat(x);
  const language::Over kept = {over.axes, true};
  const Tensor largest = Unary(kStopGradient, Max(real, kept));
  const Value shifted =
      real.value - Select(Truth(IsFinite(largest)), largest.value, FullLike(largest.value, 0));
  // The largest term is exactly 1, and is left out of the sum, where it would swamp the others.
  const Value ones = Cast(Apply(kEqual, shifted, 0.0), shifted.dtype());
  const Value rest = Sum(real.With(Apply(kExp, shifted) - ones), kept).value +
                     (Sum(real.With(ones), kept).value - 1);
  return real.With(shifted - Apply(kLog1p, rest));
}

Tensor Softsign(const Tensor& x) {
  const Tensor real = ToFloat(x);
  return real.With(real.value / (1 + Apply(kAbs, real.value)));
}

absl::Span<const Operator> ActivationOperators() { return kActivationRows; }

}  // namespace gradwire::onnx

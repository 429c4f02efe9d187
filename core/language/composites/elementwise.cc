#include "core/language/composites/elementwise.h"

#include <cmath>
#include <numbers>

#include "core/language/error.h"

namespace gradwire::language {
namespace {

using enum Elementwise;

Tensor Predicate(const Tensor& of, Value result) { return {result, DType::kBool, of.weak}; }

void CheckBits(DType dtype) {
  if (IsFloat(dtype)) Fail("expected bools or integers, found ", DTypeName(dtype));
}

// Powers that cost a few multiplications and lose no more than they would.
std::optional<Value> SmallPower(Value x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (exponent == 4) return (x * x) * (x * x);
  if (exponent == 0.5) return Apply(kSqrt, x);
  if (exponent == -0.5) return 1 / Apply(kSqrt, x);
  if (exponent == -1) return 1 / x;
  if (exponent == -2) return (1 / x) * (1 / x);
  return std::nullopt;
}

Tensor IsPositive(const Tensor& x) { return Binary(kLess, Number(x.graph(), int64_t{0}), x); }

}  // namespace

Tensor Unary(Elementwise op, const Tensor& x) {
  if (op == kNot) CheckBits(x.dtype);
  if (IsFloat(x.dtype)) return x.With(Apply(op, x.value));
  switch (op) {
    case kStopGradient:
    case kFloor:
    case kCeil:
    case kRound: return x;
    case kRelu: return Binary(kMaximum, x, Number(x.graph(), false));
    case kNot: return Wrapped(x, Apply(op, x.value));
    case kAbs: return x.dtype <= DType::kUInt8 ? x : x.With(Apply(op, x.value));
    case kNegate:
    case kSign: {
      const Tensor number = ToArithmetic(x);
      return Wrapped(number, Apply(op, number.value));
    }
    default: {
      const Tensor real = ToFloat(x);
      return real.With(Apply(op, real.value));
    }
  }
}

Tensor Binary(Elementwise op, const Tensor& a, const Tensor& b) {
  CommonShape({a, b});
  ElementType type = CommonType({a, b});
  if (type.dtype == DType::kBool && op == kAdd) op = kOr;
  if (type.dtype == DType::kBool && op == kMultiply) op = kAnd;
  const Accepts accepts = InfoOf(op).accepts;
  if (accepts == Accepts::kBits) CheckBits(type.dtype);
  if (accepts == Accepts::kFloats && !IsFloat(type.dtype)) type.dtype = DType::kFloat32;
  if (accepts == Accepts::kNumbers && type.dtype == DType::kBool) type.dtype = DType::kInt64;

  const Tensor left = Convert(a, type);
  const Value result = Apply(op, left.value, Convert(b, type).value);
  if (IsComparison(op)) return Predicate(left, result);
  return accepts == Accepts::kNumbers ? Wrapped(left, result) : left.With(result);
}

Tensor Power(const Tensor& base, const Tensor& exponent) {
  const std::optional<double> literal = LiteralValue(exponent);
  if (!literal) return Binary(kPower, base, exponent);
  const Tensor promoted = ToArithmetic(Convert(base, CommonType({base, exponent})));
  const Tensor x = *literal < 0 ? ToFloat(promoted) : promoted;
  const std::optional<Value> small = SmallPower(x.value, *literal);
  return small ? Wrapped(x, *small) : Binary(kPower, x, exponent);
}

Tensor Square(const Tensor& x) { return Power(x, Number(x.graph(), int64_t{2})); }
Tensor Reciprocal(const Tensor& x) { return Power(x, Number(x.graph(), -1.0)); }
Tensor Rsqrt(const Tensor& x) { return Power(x, Number(x.graph(), -0.5)); }

Tensor Round(const Tensor& x, int64_t decimals) {
  if (decimals == 0 || (decimals > 0 && !IsFloat(x.dtype))) return Unary(kRound, x);
  const Value real = IsFloat(x.dtype) ? x.value : Cast(x.value, DType::kFloat64);
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  const Value rounded =
      decimals > 0 ? Apply(kRound, real * scale) / scale : Apply(kRound, real / scale) * scale;
  return Convert({rounded, rounded.dtype()}, TypeOf(x));
}

Tensor IsNan(const Tensor& x) { return Predicate(x, Apply(kNotEqual, x.value, x.value)); }

Tensor IsInf(const Tensor& x) {
  return Predicate(x, Apply(kEqual, Apply(kAbs, ToFloat(x).value), kInfinity));
}

Tensor IsFinite(const Tensor& x) {
  return Predicate(x, Apply(kLess, Apply(kAbs, ToFloat(x).value), kInfinity));
}

Tensor Where(const Tensor& condition, const Tensor& if_true, const Tensor& if_false) {
  CommonShape({condition, if_true, if_false});
  const ElementType type = CommonType({if_true, if_false});
  const Tensor chosen = Convert(if_true, type);
  return chosen.With(Select(Truth(condition), chosen.value, Convert(if_false, type).value));
}

// Selections, not maxima, so that the slope at a bound is 1.
Tensor Clip(const Tensor& x, const std::optional<Tensor>& low, const std::optional<Tensor>& high) {
  const auto replace = [](const Tensor& beyond, const Tensor& bound, const Tensor& inside) {
    const std::optional<double> literal = LiteralValue(bound);
    const bool may_be_nan = !literal || std::isnan(*literal);
    return Where(may_be_nan ? Binary(kOr, beyond, IsNan(bound)) : beyond, bound, inside);
  };
  const Tensor first = Convert(x, CommonType({x, low.value_or(x), high.value_or(x)}));
  const Tensor raised = low ? replace(Binary(kLess, first, *low), *low, first) : first;
  return high ? replace(Binary(kLess, *high, raised), *high, raised) : raised;
}

Tensor LeakyRelu(const Tensor& x, const Tensor& negative_slope) {
  const Tensor real = ToFloat(x);
  return Where(IsPositive(real), real, Binary(kMultiply, real, negative_slope));
}

Tensor Elu(const Tensor& x, const Tensor& alpha) {
  const Tensor real = ToFloat(x);
  // The side not taken stays finite, so that no derivative of any order meets an infinity.
  const Tensor below = Where(IsPositive(real), Number(x.graph(), 0.0), real);
  return Where(IsPositive(real), real, Binary(kMultiply, Unary(kExpm1, below), alpha));
}

// erfc keeps its accuracy in the negative tail, where 1 + erf has none.
Tensor Gelu(const Tensor& x) {
  const Tensor real = ToFloat(x);
  return real.With(real.value * (0.5 * Apply(kErfc, real.value * (-1 / std::numbers::sqrt2))));
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
Tensor TanhGelu(const Tensor& x) {
  constexpr double kCubicWeight = 0.044715;
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Tensor real = ToFloat(x);
  // The sigmoid is flat well before this, and the cube may overflow after.
  const Value v = Apply(kMinimum, Apply(kMaximum, real.value, -30), 30);
  return real.With(real.value * Apply(kSigmoid, kScale * (v + kCubicWeight * v * v * v)));
}

Tensor Silu(const Tensor& x) { return Binary(kMultiply, x, Unary(kSigmoid, x)); }

Tensor Softplus(const Tensor& x) { return Binary(kLogAddExp, x, Number(x.graph(), 0.0)); }

Tensor LogSigmoid(const Tensor& x) { return Unary(kNegate, Softplus(Unary(kNegate, ToFloat(x)))); }

}  // namespace gradwire::language

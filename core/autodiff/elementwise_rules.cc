#include "core/autodiff/elementwise_rules.h"

#include <array>
#include <cmath>
#include <numbers>

#include "absl/strings/str_cat.h"
#include "core/autodiff/marks.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

using enum Elementwise;

Value Chain(Value seed, Value slope) { return Apply(kChain, seed, slope); }
Value ChainDivide(Value seed, Value divisor) { return Apply(kChainDivide, seed, divisor); }
Value Sqrt(Value x) { return Apply(kSqrt, x); }
Value ZeroWhere(Value condition, Value x) { return Select(condition, FullLike(x, 0), x); }

// A cotangent of 0 hides its slope, and so also any change of that slope. Both sides of the choice
// are the same product, so that no higher derivative is lost.
Value TimesCotangent(Value seed, Value cotangent) {
  return Select(Apply(kEqual, cotangent, 0), Chain(cotangent, seed), Chain(seed, cotangent));
}

// The asymptotic series, once a recurrence has moved the argument far enough for float64. Being
// made of primitives, it has derivatives of its own.
Value Trigamma(Value x) {
  constexpr int kShift = 10;
  constexpr std::array kBernoulliNumbers = {7.0 / 6,  -691.0 / 2730, 5.0 / 66, -1.0 / 30,
                                            1.0 / 42, -1.0 / 30,     1.0 / 6};
  const Value is_reflected = Apply(kLess, x, 0.5);
  const Value z = Select(is_reflected, 1 - x, x);
  const Value r = 1 / (z + kShift);
  Value series = FullLike(x, 0);
  for (const double number : kBernoulliNumbers) series = (series + number) * (r * r);
  Value sum = r * (1 + 0.5 * r + series);
  for (int k = kShift - 1; k >= 0; --k) sum = sum + (1 / (z + k)) * (1 / (z + k));
  const Value pole = std::numbers::pi / Apply(kSin, std::numbers::pi * (x - Apply(kRound, x)));
  return Select(is_reflected, pole * pole - sum, sum);
}

// The slope of y = f(x). In terms of y where that is as accurate, so that x need not be kept.
Value UnarySlope(Elementwise op, Value x, Value y) {
  constexpr double kTwoOverSqrtPi = 2 * std::numbers::inv_sqrtpi;
  switch (op) {
    case kExp: return y;
    case kExpm1: return Apply(kExp, x);
    case kLog1p: return 1 / (1 + x);
    case kSqrt: return 0.5 / y;
    case kSin: return Apply(kCos, x);
    case kCos: return -Apply(kSin, x);
    case kTan: return 1 + y * y;
    case kAsin: return 1 / Sqrt((1 - x) * (1 + x));
    case kAcos: return -1 / Sqrt((1 - x) * (1 + x));
    case kAtan: return 1 / (1 + x * x);
    case kSinh: return Apply(kCosh, x);
    case kCosh: return Apply(kSinh, x);
    case kTanh: return 1 - y * y;
    case kAsinh: {
      const Value size = Apply(kAbs, x);  // Beyond 1e9 the 1 is lost, and x * x may overflow.
      return 1 / Select(Apply(kLess, 1e9, size), size, Sqrt(1 + x * x));
    }
    case kAcosh: return 1 / (Sqrt(x - 1) * Sqrt(x + 1));
    case kAtanh: return 1 / ((1 - x) * (1 + x));
    case kErf: return kTwoOverSqrtPi * Apply(kExp, -(x * x));
    case kErfc: return -kTwoOverSqrtPi * Apply(kExp, -(x * x));
    case kLgamma: return Apply(kDigamma, x);
    case kDigamma: return Trigamma(x);
    case kSigmoid: return y * (1 - y);
    default:
      throw GraphError(
          absl::UnimplementedError(absl::StrCat(InfoOf(op).name, " has no derivative")));
  }
}

Value PowerSlope(Value base, Value exponent, Value y, bool by_base) {
  // Chain makes the slope of x ** 0 exactly 0, at x = 0 too.
  if (by_base) return Chain(exponent, Apply(kPower, base, exponent - 1));
  const Value is_flat = Apply(kAnd, Apply(kEqual, base, 0), Apply(kLessEqual, 0, exponent));
  return ZeroWhere(is_flat, y * Apply(kLog, base));
}

// other / (own^2 + other^2), scaled so that the squares neither overflow nor vanish.
Value AngleSlope(Value own, Value other) {
  const Value scale = Apply(kStopGradient, Apply(kMaximum, Apply(kAbs, own), Apply(kAbs, other)));
  const Value a = own / scale;
  const Value b = other / scale;
  const Value is_flat = Apply(kOr, Apply(kEqual, scale, 0), Apply(kEqual, scale, INFINITY));
  return ZeroWhere(is_flat, b / (a * a + b * b) / scale);
}

bool IsFiniteConstant(Value x) {
  return x.node().op == Op::kFull && std::isfinite(x.node().scalar.real());
}

Value LogAddExpSlope(Value own, Value other) {
  const Value gap = own - other;
  if (IsFiniteConstant(own) || IsFiniteConstant(other)) return Apply(kSigmoid, gap);
  // Only equal infinities are patched: a test for equality alone would flatten the curve at ties.
  const Value both_infinite = Apply(kAnd, Apply(kEqual, own, other), Apply(kNotEqual, gap, 0));
  return Apply(kSigmoid, ZeroWhere(both_infinite, gap));
}

// The loser gets exactly 0, and each side of a tie gets half.
Value ShareOfExtreme(Value seed, Value loses, Value ties) {
  return ZeroWhere(loses, Select(ties, seed * 0.5, seed));
}

Value TimesBinaryPartial(Value seed, Value y, bool by_first) {
  const Value a = y.operand(0);
  const Value b = y.operand(1);
  const Value own = by_first ? a : b;
  const Value other = by_first ? b : a;
  switch (y.node().elementwise) {
    case kAdd: return seed;
    case kSubtract: return by_first ? seed : -seed;
    case kMultiply: return Chain(seed, other);
    case kChain: return by_first ? Chain(seed, b) : TimesCotangent(seed, a);
    // Not -a / (b * b), whose square overflows long before the answer does.
    case kDivide: return by_first ? ChainDivide(seed, b) : -Chain(ChainDivide(seed, b), y);
    case kChainDivide:
      return by_first ? ChainDivide(seed, b) : -TimesCotangent(ChainDivide(seed, b), y);
    case kModulo: return by_first ? seed : -Chain(seed, Apply(kFloorDivide, a, b));
    case kPower: return Chain(seed, PowerSlope(a, b, y, by_first));
    case kAtan2: return Chain(seed, by_first ? AngleSlope(a, b) : -AngleSlope(b, a));
    case kLogAddExp: return Chain(seed, LogAddExpSlope(own, other));
    case kMaximum: return ShareOfExtreme(seed, Apply(kLess, own, other), Apply(kEqual, a, b));
    case kMinimum: return ShareOfExtreme(seed, Apply(kLess, other, own), Apply(kEqual, a, b));
    default: return FullLike(seed, 0);  // kFloorDivide is a staircase.
  }
}

}  // namespace

Value TimesPartial(Value seed, Value result, int position) {
  const Elementwise op = result.node().elementwise;
  if (IsIeeeProduct(result.node())) return IeeeProduct(seed, result.operand(1 - position));
  if (InfoOf(op).arity == 2) return TimesBinaryPartial(seed, result, position == 0);
  const Value x = result.operand(0);
  switch (op) {
    case kCopy:
    case kCast: return seed;
    case kNegate: return -seed;
    case kAbs: return ZeroWhere(Apply(kEqual, x, 0), Chain(seed, Apply(kSign, x)));
    case kLog: return ChainDivide(seed, x);
    case kLog2: return ChainDivide(seed, x) * std::numbers::log2e;
    case kRelu: return ZeroWhere(Apply(kLessEqual, result, 0), seed);
    case kSelect: return position == 1 ? Select(x, seed, FullLike(seed, 0)) : ZeroWhere(x, seed);
    case kSign:
    case kFloor:
    case kCeil:
    case kRound: return FullLike(seed, 0);
    default: return Chain(seed, UnarySlope(op, x, result));
  }
}

}  // namespace gradwire

// What each elementwise operation does to vectors.
#if defined(GRADWIRE_CPU_ELEMENTWISE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_CPU_ELEMENTWISE_INL_H
#undef GRADWIRE_CPU_ELEMENTWISE_INL_H
#else
#define GRADWIRE_CPU_ELEMENTWISE_INL_H
#endif

#include "core/cpu/simd/fast_math-inl.h"
#include "core/cpu/simd/library_math-inl.h"
#include "core/cpu/simd/scalar_math.h"
#include "core/cpu/simd/vector-inl.h"
#include "core/graph/elementwise.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

template <typename V>
HWY_INLINE V Negate(V x) {
  if constexpr (kIsFloat<V>) return hn::Neg(x);
  return Like(x, 0) - x;
}

template <typename V>
HWY_INLINE V Absolute(V x) {
  if constexpr (kIsFloat<V>) return Magnitude(x);
  return hn::IfThenElse(hn::Lt(x, Like(x, 0)), Negate(x), x);
}

template <typename V>
HWY_INLINE V Sign(V x) {
  const V otherwise = hn::IfThenElse(hn::Lt(x, Like(x, 0)), Like(x, -1),
                                     hn::IfThenZeroElse(hn::Eq(x, Like(x, 0)), x));
  return hn::IfThenElse(hn::Gt(x, Like(x, 0)), Like(x, 1), otherwise);
}

template <typename V>
HWY_INLINE V Multiply(V a, V b) {
  if constexpr (kIsFloat<V>) {
    return a * b;
  } else {
    const hn::RebindToUnsigned<hn::DFromV<V>> wrapping;
    return hn::BitCast(hn::DFromV<V>(), hn::BitCast(wrapping, a) * hn::BitCast(wrapping, b));
  }
}

template <typename V>
HWY_INLINE V Maximum(V a, V b) {
  if constexpr (!kIsFloat<V>) return hn::Max(a, b);
  // Where either is NaN, the instruction gives its second operand.
  return hn::IfThenElse(hn::Eq(a, a), GW_HAS_AVX ? hn::Max(a, b) : hn::IfThenElse(a > b, a, b), a);
}

template <typename V>
HWY_INLINE V Minimum(V a, V b) {
  if constexpr (!kIsFloat<V>) return hn::Min(a, b);
  return hn::IfThenElse(hn::Eq(a, a), GW_HAS_AVX ? hn::Min(a, b) : hn::IfThenElse(a < b, a, b), a);
}

template <typename V>
HWY_INLINE V Sigmoid(V x) {
  const V small = Exp(hn::Neg(Magnitude(x)));
  return hn::IfThenElse(hn::Gt(x, Like(x, 0)), Like(x, 1), small) / (Like(x, 1) + small);
}

template <typename V>
HWY_INLINE V LogAddExp(V a, V b) {
  const V gap = hn::IfThenZeroElse(hn::Eq(a, b), Magnitude(a - b));
  return Maximum(a, b) + Log1pOfFraction(Exp(hn::Neg(gap)));
}

// Whether the remainder of a division that truncates is one divisor off that of one that floors.
template <typename V>
HWY_INLINE auto HasWrongSign(V remainder, V divisor) {
  const V zero = Like(divisor, 0);
  return hn::Or(hn::And(remainder<zero, divisor> zero), hn::And(remainder > zero, divisor < zero));
}

template <typename V>
HWY_INLINE V Modulo(V a, V b) {
  if constexpr (kIsFloat<V>) {
    const V remainder = Fmod(a, b);
    return hn::CopySign(hn::IfThenElse(HasWrongSign(remainder, b), remainder + b, remainder), b);
  } else {
    return EachLane(IntegerModulo, a, b);
  }
}

// Highway's own are wrong for some large values and signed zeros on its portable targets.
template <typename V>
HWY_INLINE V RoundDown(V x) {
  return GW_HAS_AVX ? hn::Floor(x) : EachLane([](auto lane) { return std::floor(lane); }, x);
}

template <typename V>
HWY_INLINE V RoundToEven(V x) {
  return GW_HAS_AVX ? hn::Round(x) : EachLane([](auto lane) { return std::nearbyint(lane); }, x);
}

template <typename V>
HWY_INLINE V FloorDivide(V a, V b) {
  if constexpr (kIsFloat<V>) {
    // The floor of a rounded a / b can be one too high.
    const V remainder = Fmod(a, b);
    const V quotient =
        (a - remainder) / b - hn::IfThenElseZero(HasWrongSign(remainder, b), Like(a, 1));
    const V floor = RoundDown(quotient);
    const V nearest = floor + hn::IfThenElseZero(quotient - floor > Like(a, 0.5), Like(a, 1));
    return hn::IfThenElse(hn::Eq(b, Like(a, 0)), a / b, hn::CopySign(nearest, a / b));
  } else {
    return EachLane(IntegerFloorDivide, a, b);
  }
}

template <typename V>
HWY_INLINE V Power(V a, V b) {
  if constexpr (kIsFloat<V>) {
    return Pow(a, b);
  } else {
    return EachLane(IntegerPower, a, b);
  }
}

constexpr bool IsBinary(Elementwise op) {
  using enum Elementwise;
  return (op >= kAdd && op <= kDivide) || (op >= kAtan2 && op <= kLessEqual) || op == kAnd ||
         op == kOr;
}

template <Elementwise kOp, typename V>
HWY_INLINE V Compute(V x) {
  using enum Elementwise;
  if constexpr (kOp == kCopy || kOp == kStopGradient) return x;
  if constexpr (kOp == kNegate) return Negate(x);
  if constexpr (kOp == kAbs) return Absolute(x);
  if constexpr (kOp == kSign) return Sign(x);
  if constexpr (kOp == kExp) return Exp(x);
  if constexpr (kOp == kExpm1) return Expm1(x);
  if constexpr (kOp == kLog) return Log(x);
  if constexpr (kOp == kLog1p) return Log1p(x);
  if constexpr (kOp == kLog2) return Log2(x);
  if constexpr (kOp == kSqrt) return hn::Sqrt(x);
  if constexpr (kOp == kSin) return Sin(x);
  if constexpr (kOp == kCos) return Cos(x);
  if constexpr (kOp == kTan) return Tan(x);
  if constexpr (kOp == kAsin) return Asin(x);
  if constexpr (kOp == kAcos) return Acos(x);
  if constexpr (kOp == kAtan) return Atan(x);
  if constexpr (kOp == kSinh) return Sinh(x);
  if constexpr (kOp == kCosh) return Cosh(x);
  if constexpr (kOp == kTanh) return Tanh(x);
  if constexpr (kOp == kAsinh) return Asinh(x);
  if constexpr (kOp == kAcosh) return Acosh(x);
  if constexpr (kOp == kAtanh) return Atanh(x);
  if constexpr (kOp == kErf) return Erf(x);
  if constexpr (kOp == kErfc) return Erfc(x);
  if constexpr (kOp == kLgamma) return Lgamma(x);
  if constexpr (kOp == kDigamma) return EachLane(Digamma, x);
  if constexpr (kOp == kSigmoid) return Sigmoid(x);
  if constexpr (kOp == kRelu) return hn::IfThenZeroElse(hn::Le(x, Like(x, 0)), x);
  if constexpr (kOp == kFloor) return RoundDown(x);
  if constexpr (kOp == kCeil) return hn::Neg(RoundDown(hn::Neg(x)));
  if constexpr (kOp == kRound) return RoundToEven(x);
  if constexpr (kOp == kNot) return hn::Not(x);
}

template <Elementwise kOp, typename V>
HWY_INLINE V Compute(V a, V b) {
  using enum Elementwise;
  if constexpr (kOp == kAdd) return a + b;
  if constexpr (kOp == kSubtract) return a - b;
  if constexpr (kOp == kMultiply) return Multiply(a, b);
  if constexpr (kOp == kFloorDivide) return FloorDivide(a, b);
  if constexpr (kOp == kModulo) return Modulo(a, b);
  if constexpr (kOp == kPower) return Power(a, b);
  if constexpr (kOp == kDivide) return a / b;
  if constexpr (kOp == kAtan2) return Atan2(a, b);
  if constexpr (kOp == kLogAddExp) return LogAddExp(a, b);
  if constexpr (kOp == kChainDivide) return hn::IfThenZeroElse(hn::Eq(a, Like(a, 0)), a / b);
  if constexpr (kOp == kChain) return hn::IfThenZeroElse(hn::Eq(a, Like(a, 0)), a * b);
  if constexpr (kOp == kMaximum) return Maximum(a, b);
  if constexpr (kOp == kMinimum) return Minimum(a, b);
  if constexpr (kOp == kAnd) return a & b;
  if constexpr (kOp == kOr) return a | b;
}

// Gives a mask.
template <Elementwise kOp, typename V>
HWY_INLINE auto Compare(V a, V b) {
  using enum Elementwise;
  if constexpr (kOp == kEqual) return hn::Eq(a, b);
  if constexpr (kOp == kNotEqual) return hn::Not(hn::Eq(a, b));  // Highway's Ne is false on NaN.
  if constexpr (kOp == kLess) return hn::Lt(a, b);
  if constexpr (kOp == kLessEqual && kIsFloat<V>) return hn::Le(a, b);
  if constexpr (kOp == kLessEqual && !kIsFloat<V>) return hn::Not(hn::Gt(a, b));
}

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

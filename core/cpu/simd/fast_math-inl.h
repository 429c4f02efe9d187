// The common float32 functions, within about 4 ulp everywhere and several times faster than
// SLEEF's. The polynomials are minimax fits for relative error, lowest power first.
#if defined(GRADWIRE_CPU_FAST_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_CPU_FAST_MATH_INL_H
#undef GRADWIRE_CPU_FAST_MATH_INL_H
#else
#define GRADWIRE_CPU_FAST_MATH_INL_H
#endif

#include <numbers>

#include "core/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
// ln 2 in two parts. The first is so short that its product with an exponent is exact.
inline constexpr float kLn2High = 0x1.63p-1F;
inline constexpr float kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
// Adding this rounds to an integer, and leaves it in the low bits with float32's exponent bias.
inline constexpr float kRounder = 0x1.8p23F + 127;

template <typename... Higher>
HWY_INLINE Floats Polynomial(Floats x, float lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return Like(x, lowest);
  } else {
    return hn::MulAdd(Polynomial(x, higher...), x, Like(x, lowest));
  }
}

// 2^n for n + kRounder, where the result is a normal number.
HWY_INLINE Floats PowerOfTwo(Floats biased) {
  return hn::BitCast(Tag<float>(), hn::ShiftLeft<23>(hn::BitCast(Tag<uint32_t>(), biased)));
}

// x * 2^n for a whole n within +-250, with overflow and gradual underflow.
HWY_INLINE Floats ScaleByPowerOfTwo(Floats x, Floats n) {
#if HWY_TARGET == HWY_AVX3
  return Floats{_mm512_maskz_scalef_ps(0xffff, x.raw, n.raw)};
#else
  const Floats rounder = Like(x, kRounder);
  const Floats half = hn::MulAdd(n, Like(x, 0.5), rounder);
  return x * PowerOfTwo(half) * PowerOfTwo(n - (half - rounder) + rounder);
#endif
}

HWY_INLINE Floats BiasedLog2OfExp(Floats x) {
  return hn::MulAdd(x, Like(x, std::numbers::log2e), Like(x, kRounder));
}

HWY_INLINE Floats SubtractLn2Times(Floats x, Floats n) {
  return hn::NegMulAdd(n, Like(x, kLn2Low), hn::NegMulAdd(n, Like(x, kLn2High), x));
}

// These two are for |r| <= ln(2) / 2.
HWY_INLINE Floats ExpNearZero(Floats r) {
  return Polynomial(r, 1, 1, 0.49999997F, 0.16666546F, 0.041667435F, 0.008366259F, 0.0013870646F);
}

HWY_INLINE Floats Expm1NearZero(Floats r) {
  return hn::MulAdd(
      r * r, Polynomial(r, 0.49999997F, 0.16666546F, 0.041667435F, 0.008366259F, 0.0013870646F), r);
}

HWY_INLINE Floats Exp(Floats x) {
  x = AtLeast(AtMost(x, 89), -104);
  const Floats n = BiasedLog2OfExp(x) - Like(x, kRounder);
  return ScaleByPowerOfTwo(ExpNearZero(SubtractLn2Times(x, n)), n);
}

HWY_INLINE Floats Expm1(Floats x) {
  const Floats clamped = AtLeast(AtMost(x, 89), -20);
  const Floats biased = BiasedLog2OfExp(clamped);
  const Floats n = biased - Like(x, kRounder);
  const Floats small = Expm1NearZero(SubtractLn2Times(clamped, n));
  // In halves, because 2^n can overflow where the result doesn't.
  const Floats scale = PowerOfTwo(biased - Like(x, 1));
  const Floats half = hn::MulAdd(scale, small, scale - Like(x, 0.5));
  return hn::CopySign(hn::IfThenElse(hn::Eq(n, Like(x, 0)), small, half + half), x);
}

HWY_INLINE Floats Tanh(Floats x) {
  const Floats magnitude = AtMost(Magnitude(x), 10);
  const Floats twice = magnitude + magnitude;
  const Floats biased = BiasedLog2OfExp(twice);
  // One part of ln 2 is enough: the error grows with n, but tanh flattens much faster.
  const Floats r = hn::NegMulAdd(biased - Like(x, kRounder), Like(x, std::numbers::ln2), twice);
  const Floats scale = PowerOfTwo(biased);
  const Floats expm1 = hn::MulAdd(scale, Expm1NearZero(r), scale - Like(x, 1));
  return hn::CopySignToAbs(expm1 / (expm1 + Like(x, 2)), x);
}

HWY_INLINE Floats Log(Floats x) {
  constexpr int32_t kSqrtHalfBits = 0x3f3504f3;
  const Tag<int32_t> integers;
  const auto is_tiny = hn::Lt(x, Like(x, 0x1p-126));
  const auto bits = hn::BitCast(integers, hn::IfThenElse(is_tiny, x * Like(x, 0x1p23), x));

  // x = 2^n * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  const auto shifted = bits - hn::Set(integers, kSqrtHalfBits);
  const auto mantissa = (shifted & hn::Set(integers, 0x7fffff)) + hn::Set(integers, kSqrtHalfBits);
  const Floats f = hn::BitCast(Tag<float>(), mantissa) - Like(x, 1);
  const Floats n = hn::ConvertTo(Tag<float>(), hn::ShiftRight<23>(shifted)) -
                   hn::IfThenElseZero(is_tiny, Like(x, 23));
  const Floats series = Polynomial(f, -0.4999999F, 0.33333948F, -0.25001785F, 0.19962157F,
                                   -0.1657003F, 0.14916763F, -0.14309868F, 0.087405376F);
  Floats y = hn::MulAdd(n, Like(x, kLn2High), hn::MulAdd(f * f, series, n * Like(x, kLn2Low)) + f);

  y = hn::IfThenElse(hn::Lt(x, Like(x, kInfinity)), y, x);
  y = hn::IfThenElse(hn::Lt(x, Like(x, 0)), hn::NaN(Tag<float>()), y);
  return hn::IfThenElse(hn::Eq(x, Like(x, 0)), Like(x, -kInfinity), y);
}

HWY_INLINE Floats Log1p(Floats x) {
  const Floats sum = x + Like(x, 1);
  // What the sum rounded away, times the slope. The clamps keep it finite at -1 and at infinity.
  const Floats lost = AtMost(x, 0x1p24) - (AtMost(sum, 0x1p24) - Like(x, 1));
  return hn::CopySign(Log(sum) + lost / AtLeast(sum, 0x1p-24), x);
}

// For x from 0 to 1.
HWY_INLINE Floats Log1pOfFraction(Floats x) {
  return hn::MulAdd(x * x,
                    Polynomial(x, -0.4999993F, 0.33330476F, -0.24958247F, 0.19693746F, -0.1535085F,
                               0.10673169F, -0.057594087F, 0.020168265F, -0.003310628F),
                    x);
}

// For |r| <= 1.6. Rounding would take it just past 1, where an arccosine is NaN.
HWY_INLINE Floats SinOfRemainder(Floats r) {
  const Floats square = r * r;
  const Floats y = hn::MulAdd(
      r * square, Polynomial(square, -0.16666658F, 0.008333035F, -0.00019807156F, 2.6001662e-06F),
      r);
  return AtLeast(AtMost(y, 1), -1);
}

// For a >= 0.
HWY_INLINE Floats ErfcOfMagnitude(Floats a) {
  a = AtMost(a, 10.1);
  const Floats inverse = Like(a, 1) / (a + Like(a, 2));
  const Floats ratio = hn::MulSub(a + a, inverse, Like(a, 1));  // (a - 2) / (a + 2)
  const Floats series =
      Polynomial(ratio, 1.0215827F, -0.68716085F, 0.2794714F, -0.036436796F, -0.021502344F,
                 0.0064384476F, 0.003042607F, -0.0007305534F, -0.0005296825F, -4.5503137e-05F);
  // exp(-a^2) would magnify the square's rounding, so the square of a's upper bits is kept exact.
  const Floats upper = a & hn::BitCast(Tag<float>(), hn::Set(Tag<uint32_t>(), 0xfffff000));
  const Floats high = hn::Neg(upper * upper);
  const Floats low = (upper - a) * (upper + a);
  const Floats n = BiasedLog2OfExp(high + low) - Like(a, kRounder);
  const Floats factor = series * inverse;
  const Floats expm1 = Expm1NearZero(SubtractLn2Times(high, n) + low);
  return ScaleByPowerOfTwo(hn::MulAdd(factor, expm1, factor), n);
}

HWY_INLINE Floats Erfc(Floats x) {
  const Floats tail = ErfcOfMagnitude(Magnitude(x));
  return hn::IfThenElse(hn::Lt(x, Like(x, 0)), Like(x, 2) - tail, tail);
}

HWY_INLINE Floats Erf(Floats x) {
  const Floats a = AtMost(Magnitude(x), 4);
  const Floats series = Polynomial(a * a, 0.12837917F, -0.37612626F, 0.11283579F, -0.026853347F,
                                   0.005187162F, -0.0007997853F, 7.806903e-05F);
  return hn::CopySign(hn::IfThenElse(hn::Lt(a, Like(x, 1)), hn::MulAdd(a, series, a),
                                     Like(x, 1) - ErfcOfMagnitude(a)),
                      x);
}

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// The remaining float functions: SLEEF's, mended where its range ends before C's. Targets that we
// have no SLEEF names for call the C library.
#if defined(GRADWIRE_CPU_LIBRARY_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_CPU_LIBRARY_MATH_INL_H
#undef GRADWIRE_CPU_LIBRARY_MATH_INL_H
#else
#define GRADWIRE_CPU_LIBRARY_MATH_INL_H
#endif

#include <array>
#include <cmath>
#include <numbers>

#include "core/cpu/simd/fast_math-inl.h"
#include "core/cpu/simd/vector-inl.h"

// sleef.h declares a vector width only when the whole file is compiled for it.
#undef GW_SLEEF_FLOAT
#undef GW_SLEEF_DOUBLE
#undef GW_UNARY
#undef GW_BINARY
#if HWY_TARGET == HWY_AVX3
#define GW_SLEEF_FLOAT(name, accuracy) Sleef_##name##f16_##accuracy##avx512f
#define GW_SLEEF_DOUBLE(name, accuracy) Sleef_##name##d8_##accuracy##avx512f
#else
#define GW_SLEEF_FLOAT(name, accuracy) Sleef_##name##f8_##accuracy##avx2
#define GW_SLEEF_DOUBLE(name, accuracy) Sleef_##name##d4_##accuracy##avx2
#endif

#if GW_HAS_AVX
#define GW_UNARY(V, symbol, Name, name, accuracy)                       \
  extern "C" decltype(V::raw) symbol(name, accuracy)(decltype(V::raw)); \
  HWY_INLINE V Name(V x) { return V{symbol(name, accuracy)(x.raw)}; }
#define GW_BINARY(V, symbol, Name, name, accuracy)                                        \
  extern "C" decltype(V::raw) symbol(name, accuracy)(decltype(V::raw), decltype(V::raw)); \
  HWY_INLINE V Name(V a, V b) { return V{symbol(name, accuracy)(a.raw, b.raw)}; }
#else
#define GW_UNARY(V, symbol, Name, name, accuracy)                  \
  HWY_INLINE V Name(V x) {                                         \
    return EachLane([](auto lane) { return std::name(lane); }, x); \
  }
#define GW_BINARY(V, symbol, Name, name, accuracy)                         \
  HWY_INLINE V Name(V a, V b) {                                            \
    return EachLane([](auto x, auto y) { return std::name(x, y); }, a, b); \
  }
#endif
#define GW_FLOAT64(define, ...) define(Doubles, GW_SLEEF_DOUBLE, __VA_ARGS__)
#define GW_BOTH_TYPES(define, ...) \
  define(Floats, GW_SLEEF_FLOAT, __VA_ARGS__) GW_FLOAT64(define, __VA_ARGS__)

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

// clang-format off
GW_FLOAT64(GW_UNARY, ModerateExp, exp, u10)
GW_FLOAT64(GW_UNARY, ModerateExpm1, expm1, u10)
GW_FLOAT64(GW_UNARY, Log, log, u10)
GW_FLOAT64(GW_UNARY, ModerateLog1p, log1p, u10)
GW_FLOAT64(GW_UNARY, Tanh, tanh, u10)
GW_FLOAT64(GW_UNARY, Erf, erf, u10)
GW_FLOAT64(GW_UNARY, Erfc, erfc, u15)
GW_BOTH_TYPES(GW_UNARY, Log2, log2, u10)
GW_FLOAT64(GW_UNARY, SinOfRemainder, sin, u35)
GW_BOTH_TYPES(GW_UNARY, ModerateTan, tan, u35)
GW_BOTH_TYPES(GW_UNARY, Asin, asin, u35)
GW_BOTH_TYPES(GW_UNARY, Acos, acos, u35)
GW_BOTH_TYPES(GW_UNARY, Atan, atan, u35)
GW_BOTH_TYPES(GW_UNARY, ModerateSinh, sinh, u10)
GW_BOTH_TYPES(GW_UNARY, ModerateCosh, cosh, u10)
GW_BOTH_TYPES(GW_UNARY, ModerateAsinh, asinh, u10)
GW_BOTH_TYPES(GW_UNARY, ModerateAcosh, acosh, u10)
GW_BOTH_TYPES(GW_UNARY, Atanh, atanh, u10)
GW_BOTH_TYPES(GW_UNARY, ModerateLgamma, lgamma, u10)
GW_BOTH_TYPES(GW_BINARY, Atan2, atan2, u10)
GW_BOTH_TYPES(GW_BINARY, ModeratePow, pow, u10)
GW_BOTH_TYPES(GW_BINARY, ModerateFmod, fmod, )
// clang-format on

// Replaces the lanes in `is_rare` with what a scalar function gives.
template <typename V, typename Mask, typename Function, typename... Operands>
HWY_INLINE V Except(V usual, Mask is_rare, Function function, Operands... operands) {
  if (HWY_LIKELY(hn::AllFalse(hn::DFromV<V>(), is_rare))) return usual;
  return hn::IfThenElse(is_rare, EachLane(function, operands...), usual);
}

// Whether a magnitude is above the limit for its type.
template <typename V>
HWY_INLINE auto Exceeds(V x, double float32_limit, double float64_limit) {
  return hn::Gt(Magnitude(x), Like(x, sizeof(Lane<V>) == 4 ? float32_limit : float64_limit));
}

// sin(x + kQuarters * pi / 2), from what is left of that after a whole number of half turns.
template <int kQuarters, typename V, typename Function>
HWY_INLINE V Wave(V x, Function scalar) {
#if GW_HAS_AVX  // The subtractions are exact enough only when fused.
  constexpr bool kIsNarrow = sizeof(Lane<V>) == 4;
  constexpr std::array kPi =
      kIsNarrow ? std::array{0x1.921fb6p+1, -0x1.777a5cp-24, -0x1.ee59dap-49}
                : std::array{0x1.921fb54442d18p+1, 0x1.1a62633145c07p-53, -0x1.f1976b7ed8fbcp-109};
  const auto is_rare = hn::Not(hn::Lt(Magnitude(x), Like(x, kIsNarrow ? 1e5 : 1e9)));
  const V usual = hn::IfThenZeroElse(is_rare, x);
  const V half = Like(x, 0.5 * kQuarters);
  const V rounder = Like(x, kIsNarrow ? 0x1.8p23 : 0x1.8p52);
  const V biased = hn::MulAdd(usual, Like(x, std::numbers::inv_pi), half) + rounder;
  const V turns = biased - rounder - half;
  V rest = usual;
  for (const double part : kPi) rest = hn::NegMulAdd(turns, Like(x, part), rest);
  const hn::RebindToUnsigned<hn::DFromV<V>> bits;
  const V odd = hn::BitCast(hn::DFromV<V>(),
                            hn::ShiftLeft<8 * sizeof(Lane<V>) - 1>(hn::BitCast(bits, biased)));
  V y = hn::Xor(SinOfRemainder(rest), odd);
  if constexpr (kQuarters == 0) y = hn::IfThenElse(hn::Eq(x, Like(x, 0)), x, y);
  return Except(y, is_rare, scalar, x);
#else
  return EachLane(scalar, x);
#endif
}

template <typename V>
HWY_INLINE V Sin(V x) {
  return Wave<0>(x, [](auto lane) { return std::sin(lane); });
}

template <typename V>
HWY_INLINE V Cos(V x) {
  return Wave<1>(x, [](auto lane) { return std::cos(lane); });
}

// SLEEF changes its range reduction for the whole vector when one lane is large or NaN, and with it
// the other lanes' last bits. It never sees such a lane, so a result depends on its argument alone.
template <typename V>
HWY_INLINE V Tan(V x) {
  const auto scalar = [](auto lane) { return std::tan(lane); };
  const auto is_rare = hn::Not(hn::Lt(Magnitude(x), Like(x, sizeof(Lane<V>) == 4 ? 62 : 14)));
  return Except(ModerateTan(hn::IfThenZeroElse(is_rare, x)), is_rare, scalar, x);
}

// These three overflow slightly too early in SLEEF.
HWY_INLINE Doubles Exp(Doubles x) {
  const auto scalar = [](double lane) { return std::exp(lane); };
  return Except(ModerateExp(x), hn::Gt(x, Like(x, 709)), scalar, x);
}

HWY_INLINE Doubles Expm1(Doubles x) {
  const auto scalar = [](double lane) { return std::expm1(lane); };
  return Except(ModerateExpm1(x), hn::Gt(x, Like(x, 709)), scalar, x);
}

template <typename V>
HWY_INLINE V Pow(V a, V b) {
  const auto scalar = [](auto x, auto y) { return std::pow(x, y); };
  const V power = ModeratePow(a, b);
  return Except(power, hn::IsInf(power), scalar, a, b);
}

HWY_INLINE Doubles Log1p(Doubles x) {
  const auto scalar = [](double lane) { return std::log1p(lane); };
  return Except(ModerateLog1p(x), hn::Gt(x, Like(x, 1e300)), scalar, x);
}

HWY_INLINE Doubles Log1pOfFraction(Doubles x) { return ModerateLog1p(x); }

template <typename V>
HWY_INLINE V Sinh(V x) {
  const auto scalar = [](auto lane) { return std::sinh(lane); };
  return Except(ModerateSinh(x), Exceeds(x, 88, 709), scalar, x);
}

template <typename V>
HWY_INLINE V Cosh(V x) {
  const auto scalar = [](auto lane) { return std::cosh(lane); };
  return Except(ModerateCosh(x), Exceeds(x, 88, 709), scalar, x);
}

template <typename V>
HWY_INLINE V Asinh(V x) {
  const auto scalar = [](auto lane) { return std::asinh(lane); };
  return Except(ModerateAsinh(x), Exceeds(x, 1e18, 1e150), scalar, x);
}

template <typename V>
HWY_INLINE V Acosh(V x) {
  const auto scalar = [](auto lane) { return std::acosh(lane); };
  return Except(ModerateAcosh(x), Exceeds(x, 1e18, 1e150), scalar, x);
}

// SLEEF bounds only the absolute error near the zeros on the negative axis, and loses denormals.
template <typename V>
HWY_INLINE V Lgamma(V x) {
  const auto scalar = [](auto lane) {
    int sign = 0;  // Plain lgamma writes the sign to a global.
    return static_cast<decltype(lane)>(lgamma_r(lane, &sign));
  };
#if GW_HAS_AVX
  const auto is_rare = hn::Or(hn::Lt(x, Like(x, 1e-30)), Exceeds(x, 1e30, 1e300));
  return Except(ModerateLgamma(x), is_rare, scalar, x);
#else
  return EachLane(scalar, x);
#endif
}

template <typename V>
HWY_INLINE V Fmod(V a, V b) {
  const auto scalar = [](auto x, auto y) { return std::fmod(x, y); };
  const auto is_rare = hn::Or(Exceeds(a / b, 1e7, 1e15), Exceeds(a, 1e30, 1e300));
  return Except(ModerateFmod(a, b), is_rare, scalar, a, b);
}

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

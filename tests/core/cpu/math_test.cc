// The float functions against the C library in long double, in units in the last place.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>
#include <vector>

#include "core/cpu/simd/routines.h"
#include "tests/core/cpu/routine_runner.h"
#include "tests/core/cpu/targets.h"

namespace gradwire::cpu {
namespace {

using enum Elementwise;
using Exact = long double;

GW_TEST_ON_EACH_TARGET(MathTest);

template <typename T>
std::vector<T> SpecialValues() {
  using Limits = std::numeric_limits<T>;
  const T overflow = std::log(Limits::max());
  std::vector<T> values = {Limits::quiet_NaN()};
  for (const T value : {T{0}, Limits::denorm_min(), Limits::min(), Limits::epsilon(), T{0.5}, T{1},
                        T{1.5}, T{2}, T{2.5}, T{3}, overflow, overflow + T{0.5},
                        T{1} / Limits::epsilon(), Limits::max(), Limits::infinity()}) {
    values.insert(values.end(), {value, -value});
  }
  return values;
}

// Any bit pattern, and then many values of ordinary sizes.
template <typename T>
std::vector<T> RandomValues(int seed) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  std::mt19937_64 random(seed);
  std::vector<T> values;
  for (int i = 0; i < 2000; ++i) {
    values.push_back(std::bit_cast<T>(static_cast<Bits>(random())));
    // Where a sine or a cosine is all but 0.
    const auto quarter_turns = static_cast<Exact>(random() >> (34 + i % 30));
    values.push_back(static_cast<T>(quarter_turns * std::numbers::pi_v<Exact> / 2));
    for (const double limit :
         {1.0, 4.0, 30.0, 1.2 * std::log(std::numeric_limits<T>::max()), 1e5}) {
      values.push_back(static_cast<T>(std::uniform_real_distribution(-limit, limit)(random)));
    }
  }
  return values;
}

// Infinite where NaN, an infinity or the sign of a zero is wrong.
template <typename T>
double UlpError(T actual, Exact exact, Exact least_scale) {
  constexpr double kWrong = std::numeric_limits<double>::infinity();
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(rounded)) return std::isnan(actual) ? 0 : kWrong;
  if (std::isinf(rounded) || !std::isfinite(actual)) return actual == rounded ? 0 : kWrong;
  if (exact == 0 && actual == 0) return std::signbit(actual) == std::signbit(exact) ? 0 : kWrong;
  const Exact scale =
      std::max({std::abs(exact), least_scale, Exact{std::numeric_limits<T>::min()}});
  const Exact ulp = std::ldexp(Exact{std::numeric_limits<T>::epsilon()}, std::ilogb(scale));
  return static_cast<double>(std::abs(actual - exact) / ulp);
}

struct Function {
  Elementwise op;
  Exact (*exact)(Exact a, Exact b);
  double most_ulp = 4;
  // Where terms cancel, the error is measured against their size, not the result's.
  Exact least_scale = 0;
};

template <typename T>
void ExpectAccurate(const Function& function) {
  std::vector<T> a = RandomValues<T>(1);
  std::vector<T> b = RandomValues<T>(2);
  for (const T x : SpecialValues<T>()) {
    for (const T y : SpecialValues<T>()) {
      a.push_back(x);
      b.push_back(y);
    }
  }
  const std::vector<T> actual = RunRoutine<T>(FindMap(function.op, kDTypeOf<T>), a, b);
  size_t worst = 0;
  double worst_ulp = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const double ulp = UlpError(actual[i], function.exact(a[i], b[i]), function.least_scale);
    if (ulp > worst_ulp) std::tie(worst, worst_ulp) = std::pair(i, ulp);
  }
  EXPECT_LE(worst_ulp, function.most_ulp)
      << InfoOf(function.op).name << " in " << DTypeName(kDTypeOf<T>) << " of " << a[worst]
      << " and " << b[worst] << " gave " << actual[worst] << ", not "
      << function.exact(a[worst], b[worst]);
}

void ExpectAccurate(const std::vector<Function>& functions) {
  for (const Function& function : functions) {
    ExpectAccurate<float>(function);
    ExpectAccurate<double>(function);
  }
}

#define GW_EXACT(expression) \
  []([[maybe_unused]] Exact a, [[maybe_unused]] Exact b) -> Exact { return expression; }

TEST_P(MathTest, ExponentialsAndLogarithmsAreWithinFourUlp) {
  ExpectAccurate({{kExp, GW_EXACT(std::exp(a))},
                  {kExpm1, GW_EXACT(std::expm1(a))},
                  {kLog, GW_EXACT(std::log(a))},
                  {kLog1p, GW_EXACT(std::log1p(a))},
                  {kLog2, GW_EXACT(std::log2(a))},
                  {kPower, GW_EXACT(std::pow(a, b))},
                  {kSigmoid, GW_EXACT(1 / (1 + std::exp(-a)))}});
}

TEST_P(MathTest, TrigonometricFunctionsAreWithinFourUlp) {
  ExpectAccurate({{kSin, GW_EXACT(std::sin(a))},
                  {kCos, GW_EXACT(std::cos(a))},
                  {kTan, GW_EXACT(std::tan(a))},
                  {kAsin, GW_EXACT(std::asin(a))},
                  {kAcos, GW_EXACT(std::acos(a))},
                  {kAtan, GW_EXACT(std::atan(a))},
                  {kAtan2, GW_EXACT(std::atan2(a, b))}});
}

TEST_P(MathTest, HyperbolicFunctionsAreWithinFourUlp) {
  ExpectAccurate({{kSinh, GW_EXACT(std::sinh(a))},
                  {kCosh, GW_EXACT(std::cosh(a))},
                  {kTanh, GW_EXACT(std::tanh(a))},
                  {kAsinh, GW_EXACT(std::asinh(a))},
                  {kAcosh, GW_EXACT(std::acosh(a))},
                  {kAtanh, GW_EXACT(std::atanh(a))}});
}

TEST_P(MathTest, SpecialFunctionsAreWithinFourUlp) {
  ExpectAccurate({{kErf, GW_EXACT(std::erf(a))},
                  {kErfc, GW_EXACT(std::erfc(a))},
                  {kLgamma, GW_EXACT(std::lgamma(a))}});
}

Exact LogAddExp(Exact a, Exact b) {
  if (a == b) return a + std::numbers::ln2_v<Exact>;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

TEST_P(MathTest, LogAddExpIsWithinFourUlpOfItsTerms) {
  ExpectAccurate({{.op = kLogAddExp, .exact = LogAddExp, .least_scale = 0.5}});
}

TEST_P(MathTest, SoftplusKeepsItsRelativeAccuracyInTheTail) {
  const std::vector<float> x = {-5, -20, -50, -85};
  const auto y = RunRoutine<float>(FindMap(kLogAddExp, DType::kFloat32), x, std::vector<float>(4));
  for (size_t i = 0; i < x.size(); ++i) EXPECT_LE(UlpError(y[i], LogAddExp(x[i], 0), 0), 4) << x[i];
}

Exact Modulo(Exact a, Exact b) {
  const Exact remainder = std::fmod(a, b);
  if (remainder == 0) return std::copysign(0, b);
  return (remainder < 0) == (b < 0) ? remainder : remainder + b;
}

TEST_P(MathTest, ExactOperationsAreCorrectlyRounded) {
  // Long double rounds first, which may add a hair to the half.
  constexpr double kHalf = 0.501;
  ExpectAccurate({{kSqrt, GW_EXACT(std::sqrt(a)), kHalf},
                  {kDivide, GW_EXACT(a / b), kHalf},
                  {kModulo, Modulo, kHalf},
                  {kChainDivide, GW_EXACT(a == 0 ? 0 : a / b), kHalf},
                  {kChain, GW_EXACT(a == 0 ? 0 : a * b), kHalf},
                  {kNegate, GW_EXACT(-a), 0},
                  {kAbs, GW_EXACT(std::abs(a)), 0},
                  {kSign, GW_EXACT(std::isnan(a) ? a : (a > 0) - (a < 0)), 0},
                  {kRelu, GW_EXACT(a <= 0 ? 0 : a), 0},
                  {kFloor, GW_EXACT(std::floor(a)), 0},
                  {kCeil, GW_EXACT(std::ceil(a)), 0},
                  {kRound, GW_EXACT(std::nearbyint(a)), 0},
                  {kMaximum, GW_EXACT(std::isnan(a) || a > b ? a : b), 0},
                  {kMinimum, GW_EXACT(std::isnan(a) || a < b ? a : b), 0}});
}

template <typename T>
void ExpectWavesReachOneAndNeverPassIt() {
  for (const Elementwise op : {kSin, kCos}) {
    for (int half_turns = -3; half_turns <= 3; ++half_turns) {
      const double crest = (half_turns + (op == kSin ? 0.5 : 0)) * std::numbers::pi;
      std::vector<T> x(10'000);
      for (int i = 0; i < std::ssize(x); ++i) x[i] = static_cast<T>(crest + i * 1e-7);
      const std::vector<T> y = RunRoutine<T>(FindMap(op, kDTypeOf<T>), x, x);
      EXPECT_EQ(std::abs(y[0]), 1) << InfoOf(op).name << " of " << crest;
      for (const T each : y) ASSERT_LE(std::abs(each), 1) << InfoOf(op).name << " near " << crest;
    }
  }
}

TEST_P(MathTest, SineAndCosineReachOneAndNeverPassIt) {
  ExpectWavesReachOneAndNeverPassIt<float>();
  ExpectWavesReachOneAndNeverPassIt<double>();
}

TEST_P(MathTest, TanhReachesOneAndNeverPassesIt) {
  std::vector<float> x(4000);
  for (size_t i = 0; i < x.size(); ++i) x[i] = 0.005F * static_cast<float>(i);
  const std::vector<float> y = RunRoutine<float>(FindMap(kTanh, DType::kFloat32), x);
  EXPECT_EQ(*std::max_element(y.begin(), y.end()), 1);
  EXPECT_EQ(y.back(), 1);
}

TEST_P(MathTest, DigammaMatchesItsClosedForms) {
  constexpr double kGamma = std::numbers::egamma;
  constexpr double kAtHalf = -kGamma - 2 * std::numbers::ln2;
  const std::vector<double> x = {1, 4, 0.5, -0.5, 1e20, 0.0, -0.0, -3};
  const std::vector<double> y = RunRoutine<double>(FindMap(kDigamma, DType::kFloat64), x);
  EXPECT_NEAR(y[0], -kGamma, 1e-15);
  EXPECT_NEAR(y[1], 11.0 / 6 - kGamma, 1e-15);
  EXPECT_NEAR(y[2], kAtHalf, 2e-15);
  EXPECT_NEAR(y[3], kAtHalf + 2, 2e-15);
  EXPECT_DOUBLE_EQ(y[4], std::log(1e20));
  EXPECT_EQ(y[5], -std::numeric_limits<double>::infinity());
  EXPECT_EQ(y[6], std::numeric_limits<double>::infinity());
  EXPECT_TRUE(std::isnan(y[7]));
}

}  // namespace
}  // namespace gradwire::cpu

// The edges of integer arithmetic, conversions and random bits.
#include "core/cpu/simd/routines.h"

#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "core/tensor/half.h"
#include "tests/core/cpu/routine_runner.h"
#include "tests/core/cpu/targets.h"

namespace gradwire::cpu {
namespace {

using enum Elementwise;

GW_TEST_ON_EACH_TARGET(RoutinesTest);

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <typename T>
std::vector<T> Apply(Elementwise op, const std::vector<T>& a, const std::vector<T>& b = {}) {
  return RunRoutine<T>(FindMap(op, kDTypeOf<T>), a, b);
}

template <typename T>
void ExpectIntegerEdges() {
  using Values = std::vector<T>;
  constexpr T kLowest = std::numeric_limits<T>::lowest();
  constexpr T kHighest = std::numeric_limits<T>::max();
  const Values a = {7, -7, 7, -7, 5, kLowest};
  const Values b = {2, 2, -2, -2, 0, -1};
  EXPECT_EQ(Apply(kFloorDivide, a, b), (Values{3, -4, -4, 3, 0, kLowest}));
  EXPECT_EQ(Apply(kModulo, a, b), (Values{1, 1, -1, -1, 0, 0}));
  EXPECT_EQ(Apply<T>(kPower, {3, 0, 2, 1, -1, -1, 2}, {4, 0, -1, -5, -5, -4, 8 * sizeof(T) - 1}),
            (Values{81, 1, 0, 1, -1, 1, kLowest}));
  EXPECT_EQ(Apply<T>(kAdd, {kHighest}, {1}), Values{kLowest});
  EXPECT_EQ(Apply<T>(kMultiply, {kHighest, -3}, {2, 5}), (Values{-2, -15}));
  EXPECT_EQ(Apply<T>(kAbs, {kLowest, -3}), (Values{kLowest, 3}));
  EXPECT_EQ(Apply<T>(kNegate, {kLowest, 3}), (Values{kLowest, -3}));
}

TEST_P(RoutinesTest, IntegersWrapAndNeverTrap) {
  ExpectIntegerEdges<int32_t>();
  ExpectIntegerEdges<int64_t>();
}

TEST_P(RoutinesTest, FloatFloorDivisionFollowsNumPy) {
  // 0.1 is a little above a tenth, so it goes into 1 only nine times.
  EXPECT_EQ(Apply<double>(kFloorDivide, {1, -7, 7, 1, -1, 1, 1e300},
                          {0.1, 2, -2, 0, kInfinity, kInfinity, 0.5}),
            (std::vector<double>{9, -4, -4, kInfinity, -1, 0, 2e300}));
}

TEST_P(RoutinesTest, NanIsUnequalAndUnordered) {
  const std::vector<float> nan = {std::nanf("")};
  for (const Elementwise op : {kEqual, kNotEqual, kLess, kLessEqual}) {
    EXPECT_EQ(RunRoutine<int32_t>(FindMap(op, DType::kFloat32), nan, nan).front(), op == kNotEqual);
  }
}

template <typename From, typename To>
void ExpectSaturation() {
  constexpr To kLowest = std::numeric_limits<To>::lowest();
  constexpr To kHighest = std::numeric_limits<To>::max();
  constexpr auto kLimit = -static_cast<From>(kLowest);
  const std::vector<From> x = {1.9, -1.9, kNan, kInfinity, -kInfinity, kLimit, -kLimit, kLimit / 2};
  EXPECT_EQ(RunRoutine<To>(FindConversion(kDTypeOf<From>, kDTypeOf<To>), x),
            (std::vector<To>{1, -1, 0, kHighest, kLowest, kHighest, kLowest, kHighest / 2 + 1}));
}

TEST_P(RoutinesTest, FloatsBecomeIntegersByTruncatingAndSaturating) {
  ExpectSaturation<float, int32_t>();
  ExpectSaturation<float, int64_t>();
  ExpectSaturation<double, int32_t>();
  ExpectSaturation<double, int64_t>();
}

void ExpectLikeHost(DType dtype, float (*widen)(uint16_t), uint16_t (*narrow)(float)) {
  std::vector<uint16_t> all(1 << 16);
  std::iota(all.begin(), all.end(), 0);
  const std::vector<float> widened = RunRoutine<float>(FindConversion(dtype, DType::kFloat32), all);
  std::vector<float> ties_and_neighbours;
  for (const uint16_t bits : all) {
    const float value = widen(bits);
    ASSERT_TRUE(std::isnan(value) ? std::isnan(widened[bits]) : widened[bits] == value) << bits;
    const float tie = value / 2 + widen(bits + 1) / 2;
    ties_and_neighbours.insert(ties_and_neighbours.end(),
                               {value, tie, std::nextafter(tie, 0.0F), 1.0001F * value});
  }
  const std::vector<uint16_t> narrowed =
      RunRoutine<uint16_t>(FindConversion(DType::kFloat32, dtype), ties_and_neighbours);
  for (size_t i = 0; i < narrowed.size(); ++i) {
    const float value = ties_and_neighbours[i];
    ASSERT_TRUE(std::isnan(value) ? std::isnan(widen(narrowed[i])) : narrowed[i] == narrow(value))
        << value;
  }
}

TEST_P(RoutinesTest, SixteenBitFloatsConvertAsOnTheHost) {
  ExpectLikeHost(DType::kFloat16, Float16ToFloat, FloatToFloat16);
  ExpectLikeHost(DType::kBFloat16, BFloat16ToFloat, FloatToBFloat16);
}

TEST_P(RoutinesTest, UniformGivesThreefrysPublishedBits) {
  const std::vector<uint64_t> keys = {0, ~uint64_t{0}, 0x03707344'13198a2e};
  const std::vector<uint64_t> counters = {0, ~uint64_t{0}, 0x85a308d3'243f6a88};
  const std::vector<uint64_t> bits = {0x6b200159'99ba4efe, 0x1cb996fc'bb002be7,
                                      0xc4923a9c'483df7a0};
  const auto floats = RunRoutine<float>(FindMap(kUniform, DType::kFloat32), keys, counters);
  const auto doubles = RunRoutine<double>(FindMap(kUniform, DType::kFloat64), keys, counters);
  for (size_t i = 0; i < bits.size(); ++i) {
    EXPECT_EQ(floats[i], static_cast<float>(bits[i] >> 40) * 0x1p-24F);
    EXPECT_EQ(doubles[i], static_cast<double>(bits[i] >> 11) * 0x1p-53);
  }
}

}  // namespace
}  // namespace gradwire::cpu

// Runs libdevice's own code through the interpreter. It leans on exact rounding and on bit tricks
// throughout, so it agrees with the host's libm only if nearly every instruction is right.
#include <cmath>
#include <limits>
#include <numbers>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/substitute.h"
#include "tests/cuda_sim/tests/fixture.h"

namespace gradwire::cuda_sim {
namespace {

using Exact = long double;

struct MathFunction {
  const char* name;
  Exact (*unary)(Exact) = nullptr;
  Exact (*binary)(Exact, Exact) = nullptr;
  // In units of the last place: about what NVIDIA promises for a GPU.
  int tolerance_ulps = 4;
};

void PrintTo(const MathFunction& function, std::ostream* out) { *out << function.name; }

// Reduces the argument first, as pi times a large number would lose it.
Exact SinPi(Exact x) {
  Exact turn = std::remainder(x, 2.0L);
  if (std::abs(turn) > 0.5L) turn = std::copysign(1.0L, turn) - turn;
  return std::sin(std::numbers::pi_v<Exact> * turn);
}

Exact CosPi(Exact x) { return SinPi(0.5L - std::abs(std::remainder(x, 2.0L))); }

// In double, since rounding a long double root again can be off by one.
Exact Sqrt(Exact x) { return std::sqrt(static_cast<double>(x)); }

std::vector<MathFunction> MathFunctions() {
  return {
      {"exp", expl},
      {"expm1", expm1l},
      {"log", logl},
      {"log1p", log1pl},
      {"log2", log2l},
      {"sin", sinl},
      {"cos", cosl},
      {"tan", tanl},
      {"sinpi", SinPi},
      {"cospi", CosPi},
      {"asin", asinl},
      {"acos", acosl},
      {"atan", atanl},
      {"sinh", sinhl},
      {"cosh", coshl},
      {"tanh", tanhl},
      {"asinh", asinhl},
      {"acosh", acoshl},
      {"atanh", atanhl},
      {"erf", erfl},
      {"atan2", nullptr, atan2l},
      {"pow", nullptr, powl},
      {"erfc", erfcl, nullptr, 5},
      {"lgamma", lgammal, nullptr, 6},
      {"sqrt", Sqrt, nullptr, 0},
      {"floor", floorl, nullptr, 0},
      {"ceil", ceill, nullptr, 0},
      {"rint", rintl, nullptr, 0},
      {"fmod", nullptr, fmodl, 0},
      {"copysign", nullptr, copysignl, 0},
  };
}

template <typename T>
std::vector<T> SpecialValues() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {Limits::quiet_NaN()};
  for (const T value : {T{0}, Limits::denorm_min(), Limits::min(), T{0.5}, T{1}, T{2}, T{2.5}, T{3},
                        T{100}, T{1e10}, Limits::max(), Limits::infinity()}) {
    values.insert(values.end(), {value, -value});
  }
  return values;
}

// Neighbours differ widely in size, so that the lanes of a warp take different paths.
template <typename T>
T RandomValue(std::mt19937& random) {
  const int spread = std::array{1, 4, 12, std::numeric_limits<T>::max_exponent}[random() % 4];
  return std::ldexp(std::uniform_real_distribution<T>(-1, 1)(random),
                    std::uniform_int_distribution(-spread, spread)(random));
}

class MathTest : public SimulatorTest, public testing::WithParamInterface<MathFunction> {
 protected:
  template <typename T>
  void CompareWithLibm(const char* type, const char* suffix) {
    const MathFunction& function = GetParam();
    Load(absl::Substitute(R"(
      KERNEL apply(const $0* a, const $0* b, $0* y, int count) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < count) y[i] = $1$2($3);
      })",
                          type, function.name, suffix, function.unary ? "a[i]" : "a[i], b[i]"));
    std::vector<T> a;
    std::vector<T> b;
    for (const T first : SpecialValues<T>()) {
      for (const T second : SpecialValues<T>()) {
        a.push_back(first);
        b.push_back(second);
      }
    }
    constexpr int kCount = 4001;
    for (std::mt19937 random(1); a.size() < kCount;) {
      a.push_back(RandomValue<T>(random));
      b.push_back(RandomValue<T>(random));
    }
    const CUdeviceptr y = Allocate(kCount * sizeof(T));
    GW_EXPECT_CUDA_OK(Launch("apply", {16, 256}, Upload(a), Upload(b), y, kCount));
    const std::vector<T> results = Download<T>(y, kCount);
    for (int i = 0; i < kCount; ++i) {
      const T expected = function.unary ? function.unary(a[i]) : function.binary(a[i], b[i]);
      ASSERT_TRUE(IsClose(results[i], expected, a[i]))
          << std::hexfloat << "at " << a[i] << ", " << b[i] << ": " << results[i] << " for "
          << expected;
    }
  }

  template <typename T>
  static bool IsClose(T actual, T expected, T argument) {
    if (std::isnan(expected)) return std::isnan(actual);
    if (std::isinf(expected)) return actual == expected;
    T scale = std::abs(expected);
    // Near its negative roots, lgamma is a difference of larger terms.
    if (GetParam().unary == lgammal && argument < 0) scale = std::max(scale, T{16});
    const T ulp = scale - std::nextafter(scale, T{-1});
    return std::abs(actual - expected) <= GetParam().tolerance_ulps * ulp;
  }
};

TEST_P(MathTest, FloatAgreesWithLibm) { CompareWithLibm<float>("float", "f"); }
TEST_P(MathTest, DoubleAgreesWithLibm) { CompareWithLibm<double>("double", ""); }

INSTANTIATE_TEST_SUITE_P(Libdevice, MathTest, testing::ValuesIn(MathFunctions()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace gradwire::cuda_sim

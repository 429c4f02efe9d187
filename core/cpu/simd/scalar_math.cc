#include "core/cpu/simd/scalar_math.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

namespace gradwire::cpu {
namespace {

double DigammaOfPositive(double x) {
  double steps = 0;
  while (x < 10) {
    steps += 1 / x;
    x += 1;
  }
  // The asymptotic series: Bernoulli's B(2k) / 2k, from the highest k down.
  constexpr std::array kTerms = {1.0 / 12,  -691.0 / 32760, 1.0 / 132, -1.0 / 240,
                                 1.0 / 252, -1.0 / 120,     1.0 / 12};
  const double inverse_square = 1 / (x * x);
  double series = 0;
  for (const double term : kTerms) series = (series + term) * inverse_square;
  return std::log(x) - 0.5 / x - series - steps;
}

}  // namespace

int64_t IntegerFloorDivide(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return static_cast<int64_t>(-static_cast<uint64_t>(a));  // The lowest would trap.
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

int64_t IntegerModulo(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return 0;
  const int64_t remainder = a % b;
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

int64_t IntegerPower(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) result *= square;
    square *= square;
  }
  return static_cast<int64_t>(result);
}

double Digamma(double x) {
  if (x == 0) return -1 / x;
  if (x > 0) return DigammaOfPositive(x);
  const double fraction = x - std::round(x);
  if (fraction == 0 || std::isnan(fraction)) return std::numeric_limits<double>::quiet_NaN();
  return DigammaOfPositive(1 - x) - std::numbers::pi / std::tan(std::numbers::pi * fraction);
}

}  // namespace gradwire::cpu

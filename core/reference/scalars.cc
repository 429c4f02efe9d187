#include "core/reference/scalars.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/graph/graph.h"
#include "core/tensor/half.h"

namespace gradwire::reference {
namespace {

using enum Elementwise;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

[[noreturn]] void FailOn(Elementwise op) {
  throw GraphError(
      absl::InternalError("the reference has no such case of " + std::string(InfoOf(op).name)));
}

double Digamma(double x) {
  if (x == 0) return -1 / x;
  if (x < 0) {
    if (x == std::floor(x)) return kNan;
    return Digamma(1 - x) - std::numbers::pi / std::tan(std::numbers::pi * (x - std::round(x)));
  }
  // The recurrence carries x to where the asymptotic series is good to the last bit.
  double total = 0;
  while (x < 20) {
    total -= 1 / x;
    x += 1;
  }
  double series = 0;
  for (const double term : {1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12}) {
    series = (series + term) / (x * x);
  }
  return total + std::log(x) - 0.5 / x - series;
}

double Lgamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);  // std::lgamma writes to a global.
}

double Modulo(double a, double b) {
  const double remainder = std::fmod(a, b);
  if (remainder == 0) return std::copysign(0.0, b);
  return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

double FloorDivide(double a, double b) {
  if (b == 0) return a / b;
  const double remainder = std::fmod(a, b);
  const bool rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
  const double quotient = std::round((a - remainder) / b) - (rounded_up ? 1 : 0);
  return quotient == 0 ? std::copysign(0.0, a / b) : quotient;
}

double LogAddExp(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return kNan;
  if (a == b) return a + std::numbers::ln2;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

// Unsigned, so that it wraps.
uint64_t Power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  uint64_t square = base;
  for (uint64_t bits = exponent < 0 ? exponent & 1 : exponent; bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) result *= square;
    square *= square;
  }
  return result;
}

uint64_t UnwrappedFunction(Elementwise op, int64_t a, int64_t b) {
  const uint64_t left = a;
  const uint64_t right = b;
  const auto rounds_up = [&] { return a % b != 0 && (a < 0) != (b < 0); };
  switch (op) {
    case kCopy:
    case kStopGradient: return a;
    case kNegate: return -left;
    case kAbs: return a < 0 ? -left : left;
    case kSign: return std::clamp<int64_t>(a, -1, 1);
    case kAdd: return left + right;
    case kSubtract: return left - right;
    case kMultiply: return left * right;
    case kFloorDivide: return b == 0 || b == -1 ? left * right : a / b - (rounds_up() ? 1 : 0);
    case kModulo: return b == 0 || b == -1 ? 0 : a % b + (rounds_up() ? b : 0);
    case kPower: return Power(a, b);
    case kMaximum: return std::max(a, b);
    case kMinimum: return std::min(a, b);
    case kNot: return ~left;
    case kAnd: return left & right;
    case kOr: return left | right;
    default: FailOn(op);
  }
}

template <typename Integer>
int64_t Saturate(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<int64_t>(value);
}

// From Salmon and others, "Parallel random numbers: as easy as 1, 2, 3".
uint64_t Threefry(uint64_t key, uint64_t counter) {
  constexpr std::array kRotations = {13, 15, 26, 6, 17, 29, 16, 24};
  constexpr uint32_t kParity = 0x1BD11BDA;
  const auto low = static_cast<uint32_t>(key);
  const auto high = static_cast<uint32_t>(key >> 32);
  const std::array<uint32_t, 3> keys = {low, high, low ^ high ^ kParity};
  uint32_t word0 = static_cast<uint32_t>(counter) + keys[0];
  uint32_t word1 = static_cast<uint32_t>(counter >> 32) + keys[1];
  for (uint32_t round = 1; round <= 20; ++round) {
    word0 += word1;
    word1 = std::rotl(word1, kRotations[(round - 1) % 8]) ^ word0;
    if (round % 4 != 0) continue;
    const uint32_t injection = round / 4;
    word0 += keys[injection % 3];
    word1 += keys[(injection + 1) % 3] + injection;
  }
  return (uint64_t{word0} << 32) | word1;
}

}  // namespace

double RealFunction(Elementwise op, double a, double b) {
  switch (op) {
    case kCopy:
    case kStopGradient: return a;
    case kNegate: return -a;
    case kAbs: return std::abs(a);
    case kSign: return a > 0 ? 1 : a < 0 ? -1 : std::abs(a);
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return a * b;
    case kFloorDivide: return FloorDivide(a, b);
    case kModulo: return Modulo(a, b);
    case kPower: return std::pow(a, b);
    case kDivide: return a / b;
    case kExp: return std::exp(a);
    case kExpm1: return std::expm1(a);
    case kLog: return std::log(a);
    case kLog1p: return std::log1p(a);
    case kLog2: return std::log2(a);
    case kSqrt: return std::sqrt(a);
    case kSin: return std::sin(a);
    case kCos: return std::cos(a);
    case kTan: return std::tan(a);
    case kAsin: return std::asin(a);
    case kAcos: return std::acos(a);
    case kAtan: return std::atan(a);
    case kSinh: return std::sinh(a);
    case kCosh: return std::cosh(a);
    case kTanh: return std::tanh(a);
    case kAsinh: return std::asinh(a);
    case kAcosh: return std::acosh(a);
    case kAtanh: return std::atanh(a);
    case kErf: return std::erf(a);
    case kErfc: return std::erfc(a);
    case kLgamma: return Lgamma(a);
    case kDigamma: return Digamma(a);
    case kSigmoid: return a < 0 ? std::exp(a) / (1 + std::exp(a)) : 1 / (1 + std::exp(-a));
    case kRelu: return a <= 0 ? 0 : a;
    case kFloor: return std::floor(a);
    case kCeil: return std::ceil(a);
    case kRound: return std::nearbyint(a);
    case kAtan2: return std::atan2(a, b);
    case kLogAddExp: return LogAddExp(a, b);
    case kChainDivide: return a == 0 ? 0 : a / b;
    case kChain: return a == 0 ? 0 : a * b;
    case kMaximum: return std::isnan(b) ? b : std::max(a, b);
    case kMinimum: return std::isnan(b) ? b : std::min(a, b);
    default: FailOn(op);
  }
}

int64_t IntegerFunction(Elementwise op, DType dtype, int64_t a, int64_t b) {
  const auto result = static_cast<int64_t>(UnwrappedFunction(op, a, b));
  return dtype == DType::kBool && op == kNot ? result & 1 : WrapTo(dtype, result);
}

double RoundTo(DType dtype, double value) {
  if (dtype == DType::kFloat64) return value;
  const auto single = static_cast<float>(value);
  if (dtype == DType::kFloat16) return Float16ToFloat(FloatToFloat16(single));
  return dtype == DType::kBFloat16 ? BFloat16ToFloat(FloatToBFloat16(single)) : single;
}

double RoundTo(DType dtype, int64_t value) {
  if (dtype == DType::kFloat64) return static_cast<double>(value);
  return RoundTo(dtype, double{static_cast<float>(value)});
}

int64_t TruncateTo(DType dtype, double value) {
  if (dtype == DType::kBool) return value != 0 ? 1 : 0;
  if (dtype == DType::kInt64) return Saturate<int64_t>(value);
  return WrapTo(dtype, Saturate<int32_t>(value));
}

int64_t WrapTo(DType dtype, int64_t value) {
  if (dtype == DType::kBool) return value != 0 ? 1 : 0;
  if (dtype == DType::kUInt8) return static_cast<uint8_t>(value);
  return dtype == DType::kInt32 ? static_cast<int32_t>(value) : value;
}

double UniformAt(DType dtype, int64_t key, int64_t counter) {
  const int precision = dtype == DType::kFloat64 ? 53 : 24;
  return std::ldexp(static_cast<double>(Threefry(key, counter) >> (64 - precision)), -precision);
}

}  // namespace gradwire::reference

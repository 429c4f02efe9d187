#include "core/language/runtime/numbers.h"

#include <cmath>
#include <optional>

#include "core/language/error.h"
#include "core/language/runtime/conversions.h"

namespace gradwire::language {
namespace {

using enum Operator;

constexpr absl::string_view kRole = "an operand";

template <typename Number>
std::optional<bool> Compare(Operator op, Number a, Number b) {
  switch (op) {
    case kEqual: return a == b;
    case kNotEqual: return a != b;
    case kLess: return a < b;
    case kLessEqual: return a <= b;
    case kGreater: return a > b;
    case kGreaterEqual: return a >= b;
    default: return std::nullopt;
  }
}

// Like the compiler's built-ins, this returns whether the result overflowed.
bool PowerOverflows(int64_t base, int64_t exponent, int64_t* result) {
  *result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1 && __builtin_mul_overflow(*result, base, result)) return true;
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return true;
  }
  return false;
}

// The remainder that has the divisor's sign, from the one that has the dividend's.
template <typename Number>
Number Floored(Number remainder, Number divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

int64_t CombineIntegers(Operator op, int64_t a, int64_t b) {
  int64_t result = 0;
  bool overflow = false;
  switch (op) {
    case kAdd: overflow = __builtin_add_overflow(a, b, &result); break;
    case kSubtract: overflow = __builtin_sub_overflow(a, b, &result); break;
    case kMultiply: overflow = __builtin_mul_overflow(a, b, &result); break;
    case kPower: overflow = PowerOverflows(a, b, &result); break;
    case kFloorDivide:
      if (b != -1) return a / b - (Floored(a % b, b) == a % b ? 0 : 1);
      overflow = __builtin_sub_overflow(0, a, &result);
      break;
    case kModulo: return b == -1 ? 0 : Floored(a % b, b);
    case kBitAnd: return a & b;
    default: return a | b;
  }
  if (overflow) Fail(a, " ", SpellingOf(op), " ", b, " overflows int64");
  return result;
}

double CombineReals(Operator op, double a, double b) {
  switch (op) {
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return a * b;
    case kDivide: return a / b;
    case kPower: return std::pow(a, b);
    case kModulo: return Floored(std::fmod(a, b), b);
    case kFloorDivide: {
      const double remainder = std::fmod(a, b);
      return std::round((a - remainder) / b) - (Floored(remainder, b) == remainder ? 0 : 1);
    }
    default: Fail("expected bools or integers, found ", a, " and ", b);
  }
}

}  // namespace

Object CombineNumbers(Operator op, const Object& a, const Object& b) {
  const bool divides = op == kDivide || op == kFloorDivide || op == kModulo;
  if (divides && ToReal(b, kRole) == 0) Fail("division by zero");
  if (IsInteger(a) && IsInteger(b)) {
    const int64_t left = ToInteger(a, kRole);
    const int64_t right = ToInteger(b, kRole);
    if (const std::optional<bool> truth = Compare(op, left, right)) return *truth;
    if (Is<bool>(a) && Is<bool>(b) && (op == kBitAnd || op == kBitOr)) {
      return CombineIntegers(op, left, right) != 0;
    }
    if (op != kDivide && (op != kPower || right >= 0)) return CombineIntegers(op, left, right);
  }
  const double left = ToReal(a, kRole);
  const double right = ToReal(b, kRole);
  if (const std::optional<bool> truth = Compare(op, left, right)) return *truth;
  return CombineReals(op, left, right);
}

Object NegateNumber(const Object& number) {
  if (const auto* real = std::get_if<double>(&number)) return -*real;
  return CombineIntegers(kSubtract, 0, ToInteger(number, kRole));
}

int64_t TruncateNumber(const Object& number) {
  if (IsInteger(number)) return ToInteger(number, "x");
  const double real = ToReal(number, "x");
  if (std::isnan(real) || real < -0x1p63 || real >= 0x1p63) Fail(real, " does not fit int64");
  return static_cast<int64_t>(real);
}

}  // namespace gradwire::language

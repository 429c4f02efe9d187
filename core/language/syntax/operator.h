#pragma once

#include <array>
#include <cstdint>

#include "absl/strings/string_view.h"

namespace gradwire::language {

enum class Operator : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kMatmul,
  kBitAnd,
  kBitOr,

  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kIs,
  kIsNot,
  kIn,
  kNotIn,

  kNegate,
  kPlus,
  kInvert,
  kNot,
};

constexpr absl::string_view SpellingOf(Operator op) {
  constexpr auto kSpellings = std::to_array<absl::string_view>(
      {"+", "-",  "*", "/",  "//", "%",      "**", "@",      "&", "|", "==", "!=",
       "<", "<=", ">", ">=", "is", "is not", "in", "not in", "-", "+", "~",  "not"});
  static_assert(kSpellings.size() == static_cast<size_t>(Operator::kNot) + 1);
  return kSpellings[static_cast<size_t>(op)];
}

}  // namespace gradwire::language

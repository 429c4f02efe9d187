// What is known of a value's sign before any run: just enough to tell that an expression keeps a
// sparse entry's zeros, as clip(g, -1, 1) does. NaN is left out of account.
#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "core/graph/elementwise.h"

namespace gradwire {

// The signs that a value may have. False counts as zero, and true as positive.
class Signs {
 public:
  Signs() = default;  // Any.
  static Signs Of(double value) { return Signs(BitOf((value > 0) - (value < 0))); }
  static Signs Of(Elementwise op, absl::Span<const Signs> operands);

  bool is_zero() const { return bits_ == BitOf(0); }

 private:
  static constexpr uint8_t BitOf(int sign) { return 1 << (sign + 1); }

  explicit Signs(uint8_t bits) : bits_(bits) {}

  bool Has(int sign) const { return (bits_ & BitOf(sign)) != 0; }
  static uint8_t Outcomes(Elementwise op, int a, int b);

  uint8_t bits_ = BitOf(-1) | BitOf(0) | BitOf(1);
};

}  // namespace gradwire

#include "core/sets/signs.h"

#include <algorithm>
#include <cstdlib>

namespace gradwire {

using enum Elementwise;

uint8_t Signs::Outcomes(Elementwise op, int a, int b) {
  const uint8_t any = Signs().bits_;
  switch (op) {
    case kCopy:
    case kStopGradient: return BitOf(a);
    case kCast: return a == 0 ? BitOf(0) : BitOf(a) | BitOf(0);  // Between floats, or from a bool.
    case kNegate: return BitOf(-a);
    case kAbs: return BitOf(std::abs(a));
    case kMaximum: return BitOf(std::max(a, b));
    case kMinimum: return BitOf(std::min(a, b));
    case kLess: return a == b && a != 0 ? BitOf(0) | BitOf(1) : BitOf(a < b ? 1 : 0);
    case kPower: return a == 0 && b > 0 ? BitOf(0) : any;
    case kAdd:
    case kSubtract:
    case kMultiply:
    case kSign:
    case kSqrt:
    case kRelu:
    case kFloor:
    case kCeil:
    case kRound:
    case kExpm1:
    case kLog1p:
    case kSin:
    case kTan:
    case kAsin:
    case kAtan:
    case kSinh:
    case kTanh:
    case kAsinh:
    case kAtanh:
    case kErf: return a == 0 && b == 0 ? BitOf(0) : any;
    default: return any;
  }
}

Signs Signs::Of(Elementwise op, absl::Span<const Signs> operands) {
  if (op == kSelect) {
    const Signs condition = operands[0];
    return Signs((condition.is_zero() ? 0 : operands[1].bits_) | operands[2].bits_);
  }
  const Signs second = operands.size() > 1 ? operands[1] : Of(0);
  uint8_t bits = 0;
  for (int a = -1; a <= 1; ++a) {
    for (int b = -1; b <= 1; ++b) {
      if (operands[0].Has(a) && second.Has(b)) bits |= Outcomes(op, a, b);
    }
  }
  return Signs(bits);
}

}  // namespace gradwire

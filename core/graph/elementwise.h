// The elementwise primitives. The comments here are their definitions: every back end and the
// reference must agree with them, on NaN, infinities and signed zeros too.
#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"
#include "core/tensor/dtype.h"

namespace gradwire {

// Operands have one shape and a compute type (see ComputeType); only kCast and kCopy take others.
// Integer arithmetic wraps. Float functions mean what they do in C, and are within a few ulp.
enum class Elementwise : uint8_t {
  kCopy,
  kStopGradient,  // A copy that derivatives don't pass. Gone after simplification.
  // To the node's dtype. To bool: x != 0. Float to integer truncates and saturates, and NaN gives
  // 0; to uint8 it goes through int32. Integer to integer wraps. To 16 bits: through float32.
  kCast,

  // Integers and floats.
  kNegate,
  kAbs,
  kSign,  // -1, 0 or 1; NaN stays NaN.
  kAdd,
  kSubtract,
  kMultiply,
  kFloorDivide,  // NumPy's floor_divide. An integer divided by 0 gives 0.
  kModulo,       // NumPy's remainder, with the divisor's sign. An integer modulo 0 is 0.
  kPower,        // A negative integer exponent gives 0, except that bases 1 and -1 give +-1.

  // Floats.
  kDivide,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kLog2,
  kSqrt,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kTanh,
  kAsinh,
  kAcosh,
  kAtanh,
  kErf,
  kErfc,
  kLgamma,
  kDigamma,  // -inf at +0, inf at -0, NaN at negative integers.
  kSigmoid,  // 1 / (1 + exp(-x)), accurate in both tails.
  kRelu,     // x <= 0 ? 0 : x, so NaN stays NaN.
  kFloor,
  kCeil,
  kRound,      // Ties to even.
  kAtan2,      // (y, x)
  kLogAddExp,  // log(exp(a) + exp(b)) without overflow. Equal infinities give that infinity.
  // (cotangent, divisor): cotangent == 0 ? 0 : cotangent / divisor. As kChain with a slope of
  // 1 / divisor, which would overflow for a subnormal divisor.
  kChainDivide,
  // (cotangent, slope): cotangent == 0 ? 0 : cotangent * slope, even at an infinite or NaN slope.
  kChain,

  // Any compute type. NaN wins.
  kMaximum,
  kMinimum,

  // Any compute type in, bool out.
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,

  // Logical on bools, bitwise on integers.
  kNot,
  kAnd,
  kOr,

  kSelect,  // (bool condition, if true, if false)

  // (index, size, position), all int64. Gives index + size for a negative index, else the index.
  // Outside [-size, size) it gives 0 and fails the run with an IndexFault. size is at least 1.
  kCheckIndex,
  // (key, counter), both int64, to a float in [0, 1). Threefry-2x32 with 20 rounds takes the low
  // halves as words 0 and the high halves as words 1, and gives bits = word0 << 32 | word1. A
  // float32 result is (bits >> 40) * 2^-24, and a float64 one (bits >> 11) * 2^-53.
  kUniform,
};

inline constexpr int kElementwiseCount = static_cast<int>(Elementwise::kUniform) + 1;

// The operand types that an operation accepts.
enum class Accepts : uint8_t { kAnything, kComputeTypes, kNumbers, kFloats, kBits, kInt64 };

bool IsAccepted(Accepts accepts, DType dtype);

struct ElementwiseInfo {
  absl::string_view name;
  int arity;
  Accepts accepts;
  // Rough work for one element, where an addition is 1. Fusion recomputes only what is cheap.
  int cost;
};

const ElementwiseInfo& InfoOf(Elementwise op);

constexpr bool IsComparison(Elementwise op) {
  return op >= Elementwise::kEqual && op <= Elementwise::kLessEqual;
}

// How reductions and scatters combine values. NaN wins in kMax and kMin.
enum class Combiner : uint8_t { kSum, kProduct, kMax, kMin };

// The elementwise operation that combines two values.
Elementwise ElementwiseOf(Combiner combiner);

}  // namespace gradwire

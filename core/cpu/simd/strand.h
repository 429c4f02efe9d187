// A strand runs several float32 operations in one loop. It holds one value, of a few vectors, in
// the processor's registers, and each link changes that value or sends it somewhere. So most values
// never reach memory, and loads, stores and arithmetic overlap.
#pragma once

#include <array>
#include <cstdint>

#include "core/cpu/simd/routines.h"

namespace gradwire::cpu {

struct Link {
  enum class Kind : uint8_t {
    kApply,           // held = op(held, operand, second), with as many operands as op takes.
    kApplyReversed,   // held = op(operand, held)
    kKeepIf,          // held = op(held, operand) ? second : 0
    kKeepIfReversed,  // held = op(operand, held) ? second : 0
    kSquare,          // held = held * held
    kLoad,            // held = operand. A strand's first link is one of these.
    kStore,           // operand = held
    kStream,          // The same, past the caches.
    kAddInto,         // operand += held. Lanes past the count stay as they are.
    kSumInto,  // Adds all of held to the float64 at operand, with a vector of room at second.
    kMaxInto,  // Likewise, for the maximum.
    kSumSquaresInto,  // Likewise, for the squares, which it takes and adds in float64.
    kPrefetch,        // Starts to bring operand into the cache. Its address need not be valid.
    kEnd,
  };

  // For several vectors and for one. Only strand.cc knows their true types.
  using Routines = std::array<void (*)(), 2>;

  Routines routines{};
  // Positions in the table of operands. A splat there can also hold a value for later links.
  int operand = 0;
  int second = 0;
};

// Whether there is a link that applies `op` to float32 operands, or for kAnd and kOr, to any 32
// bits.
constexpr bool StrandCanApply(Elementwise op) {
  using enum Elementwise;
  return (op >= kNegate && op <= kMultiply) || (op >= kLogAddExp && op <= kLessEqual) ||
         op == kDivide || op == kExp || op == kLog || op == kSqrt || op == kTanh ||
         op == kSigmoid || op == kErf || op == kErfc || op == kRelu || op == kSelect ||
         op == kAnd || op == kOr;
}

Link::Routines FindLink(Link::Kind kind, Elementwise op = Elementwise::kCopy);

using StrandRoutine = void (*)(const Link* links, const Operand* table, int64_t count);
StrandRoutine FindStrand();

}  // namespace gradwire::cpu

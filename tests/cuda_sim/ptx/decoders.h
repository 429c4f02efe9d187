// The instruction set, by family. A decoder emits nothing for a statement that it does not know.
#pragma once

#include <cmath>
#include <limits>

#include "tests/cuda_sim/ptx/statement.h"

namespace gradwire::cuda_sim {

void DecodeInteger(Statement& statement, Type type);
void DecodeFloat(Statement& statement, Type type);
void DecodeComparison(Statement& statement, Type type);  // setp
void DecodeConversion(Statement& statement, Type to);    // cvt
void DecodeMove(Statement& statement, Type type);        // mov, selp
void DecodeShuffle(Statement& statement);                // shfl
void DecodeMemory(Statement& statement, Type type);      // ld, st, atom, red, cvta

template <typename T>
T FlushSubnormal(T x) {
  return std::abs(x) < std::numeric_limits<T>::min() ? std::copysign(T{0}, x) : x;
}

// For .ftz: flushes the sources, which all have `type`.
void FlushSources(Statement& statement, Type type);

// Applies .ftz and .sat to a result that has been computed.
void FinishFloatResult(Statement& statement, Type type, bool flushes);

}  // namespace gradwire::cuda_sim

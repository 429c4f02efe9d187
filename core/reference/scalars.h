// The elementwise primitives on single numbers, written to be plainly right and not to be fast.
#pragma once

#include <cstdint>

#include "core/graph/elementwise.h"
#include "core/tensor/dtype.h"

namespace gradwire::reference {

// For operations whose result has their operands' type. One of a single operand ignores `b`.
double RealFunction(Elementwise op, double a, double b);
int64_t IntegerFunction(Elementwise op, DType dtype, int64_t a, int64_t b);

// Casts to a float type, and to an integer type or bool.
double RoundTo(DType dtype, double value);
double RoundTo(DType dtype, int64_t value);
int64_t TruncateTo(DType dtype, double value);
int64_t WrapTo(DType dtype, int64_t value);

double UniformAt(DType dtype, int64_t key, int64_t counter);

}  // namespace gradwire::reference

// The elementwise operations that have no useful vector form.
#pragma once

#include <cstdint>

namespace gradwire::cpu {

// Truncating these to int32 gives the int32 operations.
int64_t IntegerFloorDivide(int64_t a, int64_t b);
int64_t IntegerModulo(int64_t a, int64_t b);
int64_t IntegerPower(int64_t base, int64_t exponent);

double Digamma(double x);

}  // namespace gradwire::cpu

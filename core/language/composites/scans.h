// Running totals along an axis, in a number of passes that grows with the logarithm of its size.
// No element affects those before it, even if it is NaN. Integers and bools become int64.
#pragma once

#include <cstdint>

#include "core/language/composites/tensor.h"

namespace gradwire::language {

Tensor CumSum(const Tensor& x, int64_t axis);
Tensor CumProd(const Tensor& x, int64_t axis);

}  // namespace gradwire::language

// Python's arithmetic on numbers known at compile time, with integers of 64 bits. Overflow and
// division by zero are errors.
#pragma once

#include "core/language/runtime/object.h"
#include "core/language/syntax/operator.h"

namespace gradwire::language {

// `op` is arithmetic, bitwise, or a comparison by value.
Object CombineNumbers(Operator op, const Object& a, const Object& b);
Object NegateNumber(const Object& number);
// Python's int().
int64_t TruncateNumber(const Object& number);

}  // namespace gradwire::language

#pragma once

#include "core/graph/graph.h"

namespace gradwire {

// `seed` times the partial derivative of the elementwise float `result` by its float operand at
// `position`. An elementwise Jacobian is diagonal, so this serves cotangents and tangents alike.
Value TimesPartial(Value seed, Value result, int position);

}  // namespace gradwire

// Tensor cores multiply 16-bit floats exactly and sum in float32, so such factors need no widening.
#pragma once

#include <optional>

#include "core/compiler/views.h"

namespace gradwire {

// The 16-bit tensor that `x` is the float32 form of, if strides can express it.
std::optional<Value> BeforeWidening(Value x, ViewTable& views);

// As Matmul, but 16-bit factors give float32.
Value WideProduct(Value a, Value b);

}  // namespace gradwire

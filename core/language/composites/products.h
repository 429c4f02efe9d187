#pragma once

#include "core/language/composites/tensor.h"

namespace gradwire::language {

// NumPy's `@`: vectors, broadcast batches and integers too.
Tensor Matmul(const Tensor& a, const Tensor& b);
// NumPy's dot, where that is a scaling or the same as Matmul.
Tensor Dot(const Tensor& a, const Tensor& b);
Tensor Outer(const Tensor& a, const Tensor& b);

}  // namespace gradwire::language

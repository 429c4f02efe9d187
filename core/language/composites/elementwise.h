// Elementwise functions and activations, with promotion and broadcasting.
#pragma once

#include <cstdint>
#include <optional>

#include "core/language/composites/tensor.h"

namespace gradwire::language {

// A primitive of one or two operands, on whatever types NumPy gives it a meaning for.
Tensor Unary(Elementwise op, const Tensor& x);
Tensor Binary(Elementwise op, const Tensor& a, const Tensor& b);

Tensor Power(const Tensor& base, const Tensor& exponent);
Tensor Square(const Tensor& x);
Tensor Reciprocal(const Tensor& x);
Tensor Rsqrt(const Tensor& x);
Tensor Round(const Tensor& x, int64_t decimals);
Tensor IsNan(const Tensor& x);
Tensor IsInf(const Tensor& x);
Tensor IsFinite(const Tensor& x);
Tensor Where(const Tensor& condition, const Tensor& if_true, const Tensor& if_false);
Tensor Clip(const Tensor& x, const std::optional<Tensor>& low, const std::optional<Tensor>& high);

Tensor LeakyRelu(const Tensor& x, const Tensor& negative_slope);
Tensor Elu(const Tensor& x, const Tensor& alpha);
Tensor Gelu(const Tensor& x);
Tensor TanhGelu(const Tensor& x);
Tensor Silu(const Tensor& x);
Tensor Softplus(const Tensor& x);
Tensor LogSigmoid(const Tensor& x);

}  // namespace gradwire::language

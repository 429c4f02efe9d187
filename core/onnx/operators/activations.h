// The activations that recurrent layers share with the operators of the same names.
#pragma once

#include "core/onnx/operators/operation.h"

namespace gradwire::onnx {

// ONNX's defaults, which are float32 numbers.
inline constexpr double kLeakyReluAlpha = 0.01F;
inline constexpr double kHardSigmoidAlpha = 0.2F;
inline constexpr double kHardSigmoidBeta = 0.5;

Tensor HardSigmoid(const Tensor& x, double alpha, double beta);
Tensor Softsign(const Tensor& x);

}  // namespace gradwire::onnx

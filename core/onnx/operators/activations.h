// The activations that recurrent layers and losses share with the operators of the same names.
#pragma once

#include "core/language/composites/reductions.h"
#include "core/onnx/operators/operation.h"

namespace gradwire::onnx {

// ONNX's defaults, which are float32 numbers.
inline constexpr double kLeakyReluAlpha = 0.01F;
inline constexpr double kHardSigmoidAlpha = 0.2F;
inline constexpr double kHardSigmoidBeta = 0.5;

Tensor HardSigmoid(const Tensor& x, double alpha, double beta);
// Keeps the digits of a result near 0, as ONNX's tests demand, for one more reduction.
Tensor PreciseLogSoftmax(const Tensor& x, const language::Over& over);
Tensor Softsign(const Tensor& x);

}  // namespace gradwire::onnx

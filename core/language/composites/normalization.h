// Normalising layers, as in torch.nn.functional.
#pragma once

#include <cstdint>
#include <optional>

#include "core/language/composites/tensor.h"

namespace gradwire::language {

// What is applied after normalising.
struct Affine {
  std::optional<Tensor> scale;
  std::optional<Tensor> shift;
};

// Without `axes`, these run over the last axes that `affine` has the shape of, and at least one.
Tensor LayerNorm(const Tensor& x, const Affine& affine, double eps,
                 const std::optional<Dims>& axes);
// Without `eps`, it is the machine epsilon of the arithmetic.
Tensor RmsNorm(const Tensor& x, const std::optional<Tensor>& scale, std::optional<double> eps,
               const std::optional<Dims>& axes);

// In the rest, x is (batch, channels, ...), and the other tensors have a number for each channel.
Tensor GroupNorm(const Tensor& x, int64_t groups, const Affine& affine, double eps);

struct Statistics {
  Tensor mean;
  Tensor variance;
};

// Normalises by the batch's own statistics where none are given.
Tensor BatchNorm(const Tensor& x, const std::optional<Statistics>& statistics, const Affine& affine,
                 double eps);
// `running`, moved by `momentum` towards the batch's mean and unbiased variance. No derivative
// passes to x.
Statistics UpdateStatistics(const Tensor& x, const Statistics& running, double momentum);

}  // namespace gradwire::language

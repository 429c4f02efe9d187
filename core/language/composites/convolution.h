// Convolutions in 1 to 3 dimensions, as in torch.nn.functional. `x` is (batch, channels,
// spatial...), and may lack the batch. An option has one number, or one for each spatial axis.
#pragma once

#include <cstdint>
#include <optional>

#include "core/language/composites/tensor.h"

namespace gradwire::language {

struct ConvOptions {
  std::optional<Tensor> bias;
  Dims stride = {1};
  std::optional<Dims> padding = Dims{0};  // Where absent, whatever keeps the sizes the same.
  Dims dilation = {1};
  int64_t groups = 1;
};

// `kernel` is (out channels, in channels / groups, size...).
Tensor Conv(const Tensor& x, const Tensor& kernel, const ConvOptions& options);
// `kernel` is (in channels, out channels / groups, size...). `options` has a padding.
Tensor ConvTranspose(const Tensor& x, const Tensor& kernel, const ConvOptions& options,
                     const Dims& output_padding);

}  // namespace gradwire::language

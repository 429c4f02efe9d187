// Pooling in 1 to 3 dimensions, as in torch.nn.functional. `x` is (batch, channels, spatial...). An
// option has one number, or one for each spatial axis; with a size for each, x may lack the batch.
#pragma once

#include "core/language/composites/tensor.h"

namespace gradwire::language {

struct PoolOptions {
  Dims size;
  Dims stride;
  Dims padding = {0};
  Dims dilation = {1};
  bool ceil_mode = false;  // Whether a last window may hang over the end.
};

// The first of equal elements gets the whole derivative.
Tensor MaxPool(const Tensor& x, const PoolOptions& options);
Tensor AvgPool(const Tensor& x, const PoolOptions& options, bool counts_padding);

}  // namespace gradwire::language

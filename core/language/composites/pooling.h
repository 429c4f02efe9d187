// Pooling in 1 to 3 dimensions, as in torch.nn.functional. `x` is (batch, channels, spatial...). An
// option has one number, or one for each spatial axis; with a size for each, x may lack the batch.
#pragma once

#include <optional>

#include "core/language/composites/assembly.h"
#include "core/language/composites/tensor.h"

namespace gradwire::language {

struct PoolOptions {
  Dims size;
  Dims stride;
  Dims padding = {0};
  Dims dilation = {1};
  bool ceil_mode = false;  // Whether a last window may hang over the end.
  // In place of `padding`: each side's own width, for each spatial axis. None is negative.
  std::optional<Padding> sides;
};

// The first of equal elements gets the whole derivative.
Tensor MaxPool(const Tensor& x, const PoolOptions& options);
// For each window, the element of `values` that lies where its maximum does. They have x's shape.
Tensor AtMaxima(const Tensor& x, const Tensor& values, const PoolOptions& options);
Tensor AvgPool(const Tensor& x, const PoolOptions& options, bool counts_padding);

}  // namespace gradwire::language

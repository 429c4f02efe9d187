#pragma once

#include <optional>

#include "core/language/composites/tensor.h"

namespace gradwire::language {

struct AttentionOptions {
  // Floats are added to the scores. Anything else says which keys a query may see.
  std::optional<Tensor> mask;
  bool causal = false;          // Query i sees keys 0 to i.
  std::optional<double> scale;  // 1 / sqrt(features) where absent.
};

// PyTorch's scaled_dot_product_attention, on (..., positions, features). A query that sees no key
// gives zeros.
Tensor Attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                 const AttentionOptions& options);

}  // namespace gradwire::language

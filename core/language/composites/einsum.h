#pragma once

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/language/composites/tensor.h"

namespace gradwire::language {

// NumPy's einsum. Operands are contracted in pairs, each time the pair that leaves least behind.
// As in PyTorch, an ellipsis that the output lacks is summed over.
Tensor Einsum(absl::string_view subscripts, absl::Span<const Tensor> operands);

}  // namespace gradwire::language

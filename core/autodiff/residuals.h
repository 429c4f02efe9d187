#pragma once

#include <vector>

#include "absl/types/span.h"
#include "core/graph/graph.h"

namespace gradwire {

// The values of the forward pass that the gradients of any of the float `outputs` by any of `by`
// read, apart from those that cost nothing to have again. Adds dead nodes. May throw GraphError.
std::vector<Value> Residuals(absl::Span<const Value> outputs, absl::Span<const Value> by);

}  // namespace gradwire

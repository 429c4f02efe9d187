#pragma once

#include <vector>

#include "absl/types/span.h"
#include "core/graph/graph.h"

namespace gradwire {

// `outputs`, computed from the same inputs and random numbers with every float in float64. They
// read a float input x only through Cast(x, float64). Hooks and checkpoints are dropped, so
// differentiate first. May throw GraphError.
std::vector<Value> Widen(absl::Span<const Value> outputs);

}  // namespace gradwire

#pragma once

#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "core/autodiff/lineage.h"
#include "core/graph/graph.h"

namespace gradwire {

// Sweeps the tape backwards from `output`, adding the gradients by the float values `by` to the
// same graph as ordinary nodes. `cotangent` has the output's shape. It and the gradients have their
// values' compute types, so gradients of 16-bit floats are float32. A gradient is absent where no
// differentiable path leads to the output. Linear in the graph's size. May throw GraphError.
std::vector<std::optional<Value>> Gradients(Value output, Value cotangent,
                                            absl::Span<const Value> by, Lineage* lineage = nullptr);

}  // namespace gradwire

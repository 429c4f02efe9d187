#pragma once

#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "core/autodiff/lineage.h"
#include "core/graph/graph.h"

namespace gradwire {

// A direction for one float value. It has that value's shape and compute type.
struct Seed {
  Value of;
  Value tangent;
};

// Sweeps the tape forwards, adding the outputs' derivatives along the seeds to the same graph as
// ordinary nodes. They have their outputs' compute types. One is absent where no differentiable
// path leads from a seed. Linear in the graph's size. May throw GraphError.
std::vector<std::optional<Value>> Tangents(absl::Span<const Value> outputs,
                                           absl::Span<const Seed> seeds,
                                           Lineage* lineage = nullptr);

}  // namespace gradwire

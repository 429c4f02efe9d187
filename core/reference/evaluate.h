#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/graph/graph.h"

namespace gradwire::reference {

// The oracle that the devices are compared with: one plain loop for each node, floats in float64
// and integers exact. Only an explicit cast to a narrower float rounds, and at last the outputs, to
// their dtypes. Shares no code with the compiler or the back ends.
absl::StatusOr<std::vector<HostTensor>> Evaluate(const Graph& graph,
                                                 absl::Span<const Value> outputs,
                                                 absl::Span<const HostTensor> inputs);

}  // namespace gradwire::reference

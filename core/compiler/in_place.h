#pragma once

#include <vector>

#include "absl/types/span.h"
#include "core/graph/graph.h"

namespace gradwire {

// The input that each of `in_place_outputs` is written into. Throws an INTERNAL GraphError unless
// the graph is as CompileOptions asks.
std::vector<int> FindWrittenInputs(const Graph& graph, absl::Span<const Value> outputs,
                                   absl::Span<const int> in_place_outputs);

}  // namespace gradwire

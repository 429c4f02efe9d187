// Follows NaNs and infinities from where they are made to where they arrive, element by element. So
// those that a branch or a mask discards are never blamed.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "core/graph/graph.h"

namespace gradwire {

// A bool scalar: whether any of the float `values` holds a NaN or an infinity. May throw
// GraphError.
Value AnyNonFinite(Graph& graph, absl::Span<const Value> values);

// The nodes that made one element non-finite. Neither means that all are finite. With both, the
// infinity became the NaN.
struct Blame {
  static Blame Decode(int64_t code);

  std::optional<NodeId> infinity;
  std::optional<NodeId> nan;
};

// For each of the float `values`, an int64 scalar: the code of the blame for one of its elements.
// That is the NaN that was made first, or else the infinity. May throw GraphError.
std::vector<Value> BlameCodes(absl::Span<const Value> values);

}  // namespace gradwire

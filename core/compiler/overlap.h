#pragma once

#include "core/graph/graph.h"

namespace gradwire {

// Whether an assembly's pieces from `first` on are known to share no element: cuts along the first
// axis, then along the second within each part, and so on, leave each piece alone.
bool AreDisjoint(const Graph& graph, const Node& assembly, int first);

}  // namespace gradwire

#pragma once

#include <vector>

#include "core/compiler/tasks.h"

namespace gradwire {

// Decides which lazy nodes are repeated and which become anchors, given each live node's reads and
// first role. Afterwards, every node that a task reaches without passing an anchor or memory is
// either repeated or read whole; there are few of them; and one loop can address them all.
void ChooseRoles(const Graph& graph, const ViewTable& views, const std::vector<bool>& live,
                 const CompileOptions& options, std::vector<NodeFacts>& facts);

}  // namespace gradwire

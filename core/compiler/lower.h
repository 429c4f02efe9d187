#pragma once

#include <vector>

#include "absl/types/span.h"
#include "core/compiler/fuse.h"

namespace gradwire {

struct LoweredPlan {
  Plan plan;               // Steps are by ascending stage, and temporaries have no offsets yet.
  std::vector<int> ranks;  // For each step: lower where the program asked for it earlier.
};

// Writes out each group as a step, or as a member of its stage's batch.
LoweredPlan Lower(const Graph& graph, ViewTable& views, absl::Span<const Value> outputs,
                  const TaskList& list, const Fusion& fusion, const CompileOptions& options);

}  // namespace gradwire

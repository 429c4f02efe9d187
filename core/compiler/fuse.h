// Joins tasks into kernels.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/compiler/tasks.h"

namespace gradwire {

// The work of one kernel, or a lone matmul. It needs only the results of groups of lower stages.
struct Group {
  int stage = 0;
  int64_t count = 1;
  Cuts cuts;
  std::optional<Layout> rows;  // Maps each position to its row, once a task has fixed that.
  int size = 0;                // Roughly, in instructions.
  std::vector<NodeId> nodes;   // Computed here and nowhere else.
  std::vector<int> tasks;
};

struct Placement {
  int group = -1;
  bool per_row = false;  // It has a position for each of the group's rows, not for each point.
};

struct Fusion {
  std::vector<Group> groups;  // Those that joined another are left with no tasks.
  std::vector<Placement> of_node;
  std::vector<Placement> of_task;
  std::vector<bool> is_stored;  // By node: whether its group must write it to memory.
};

// Each task goes to the earliest stage that it can, and lazy nodes go with the first task that
// needs them. So a slope is computed in the backward pass, and not stored by the forward one.
Fusion Fuse(const Graph& graph, ViewTable& views, const TaskList& list,
            const CompileOptions& options);

}  // namespace gradwire

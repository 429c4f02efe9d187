#include "core/compiler/compile.h"

#include <utility>

#include "core/compiler/fuse.h"
#include "core/compiler/lower.h"
#include "core/compiler/schedule.h"
#include "core/compiler/simplify.h"
#include "core/compiler/tasks.h"

namespace gradwire {

absl::StatusOr<Plan> Compile(const Graph& graph, absl::Span<const Value> outputs,
                             const CompileOptions& options) {
  return CatchErrors([&]() -> absl::StatusOr<Plan> {
    const SimplifiedGraph simple = Simplify(graph, outputs);
    ViewTable views(*simple.graph);
    const TaskList tasks = ListTasks(*simple.graph, views, simple.outputs, options);
    const Fusion fusion = Fuse(*simple.graph, views, tasks);
    LoweredPlan lowered = Lower(*simple.graph, views, simple.outputs, tasks, fusion);
    ReorderSteps(lowered.plan, lowered.ranks);
    PlanMemory(lowered.plan);
    return std::move(lowered.plan);
  });
}

}  // namespace gradwire

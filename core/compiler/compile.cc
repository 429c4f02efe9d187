#include "core/compiler/compile.h"

#include <utility>

#include "core/base/job.h"
#include "core/base/status.h"
#include "core/compiler/fuse.h"
#include "core/compiler/in_place.h"
#include "core/compiler/lower.h"
#include "core/compiler/schedule.h"
#include "core/compiler/simplify.h"
#include "core/compiler/tasks.h"
#include "core/compiler/traffic.h"

namespace gradwire {

absl::StatusOr<Plan> Compile(const Graph& graph, absl::Span<const Value> outputs,
                             const CompileOptions& options) {
  return CatchErrors([&]() -> absl::StatusOr<Plan> {
    std::vector<int> written_inputs = FindWrittenInputs(graph, outputs, options.in_place_outputs);
    const SimplifiedGraph simple = Simplify(graph, outputs, written_inputs, options);
    ViewTable views(*simple.graph);
    GW_RETURN_IF_ERROR(JobScope::CheckWanted());
    const TaskList tasks = ListTasks(*simple.graph, views, simple.outputs, options);
    GW_RETURN_IF_ERROR(JobScope::CheckWanted());
    const Fusion fusion = Fuse(*simple.graph, views, tasks, options);
    GW_RETURN_IF_ERROR(JobScope::CheckWanted());
    LoweredPlan lowered = Lower(*simple.graph, views, simple.outputs, tasks, fusion, options);
    lowered.plan.written_inputs = std::move(written_inputs);
    GW_RETURN_IF_ERROR(JobScope::CheckWanted());
    ReorderSteps(lowered.plan, std::move(lowered.ranks));
    PlanMemory(lowered.plan);
    lowered.plan.moved_bytes = MovedBytes(lowered.plan);
    return std::move(lowered.plan);
  });
}

}  // namespace gradwire

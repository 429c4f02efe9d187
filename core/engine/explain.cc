#include "core/engine/explain.h"

#include <algorithm>
#include <string>
#include <variant>

#include "core/base/status.h"
#include "core/compiler/compile.h"
#include "core/engine/call_names.h"
#include "core/engine/call_plan.h"
#include "core/engine/model_updates.h"
#include "core/engine/transaction.h"

namespace gradwire {
namespace {

int64_t PeakBytes(const BoundCall& bound, const CallPlan& wiring, const Plan& plan) {
  constexpr int64_t kSaturatedBytes = int64_t{1} << 62;
  const int64_t seed = 0;
  int64_t size_bytes = plan.arena_bytes;
  for (const PlanBuffer& buffer : plan.buffers) {
    const bool is_held =
        buffer.kind == PlanBuffer::Kind::kInput &&
        std::holds_alternative<BufferRef>(ArgumentAt(bound, wiring.sources[buffer.index], seed));
    if (is_held || buffer.kind == PlanBuffer::Kind::kTemporary) continue;
    size_bytes = std::min(size_bytes + buffer.size_bytes, kSaturatedBytes);
  }
  return size_bytes;
}

}  // namespace

absl::StatusOr<Explanation> Explain(const Engine& engine, const Call& call) {
  Transaction uncommitted;
  const std::optional<Call> updating = WithModelUpdates(call);
  GW_ASSIGN_OR_RETURN(const BoundCall bound,
                      BoundCall::Create(updating ? *updating : call, uncommitted));
  uncommitted.Abandon();
  GW_ASSIGN_OR_RETURN(const CallGraph whole, BuildCallGraph(bound, Purpose::kRun));
  GW_ASSIGN_OR_RETURN(const Plan plan, Compile(whole.unrolled.graph(), whole.outputs,
                                               engine.device().compile_options()));

  PlanNames names = {.outputs = NamesOfSlots(bound, whole.plan)};
  for (const Source& source : whole.plan.sources) {
    names.inputs.push_back(NameOfSource(bound, source));
  }
  const int64_t step_count = Count(plan.steps);
  const int64_t peak_bytes = PeakBytes(bound, whole.plan, plan);
  const std::string heading =
      absl::StrCat(step_count, step_count == 1 ? " step" : " steps", " on ", engine.device().name(),
                   ". Peak memory: ", SizeToString(peak_bytes), ", with ",
                   SizeToString(plan.arena_bytes), " of temporaries.");
  return Explanation{.step_count = step_count,
                     .peak_bytes = peak_bytes,
                     .temporary_bytes = plan.arena_bytes,
                     .outline = Outline(plan, names, heading)};
}

}  // namespace gradwire

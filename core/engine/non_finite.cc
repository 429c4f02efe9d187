#include "core/engine/non_finite.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "core/autodiff/blame.h"
#include "core/base/status.h"
#include "core/engine/call_names.h"
#include "core/engine/call_plan.h"
#include "core/engine/errors.h"

namespace gradwire {
namespace {

// Those of the forward pass come first, since its faults are the cause of any later ones.
std::vector<Slot> FloatSlots(const CallPlan& plan) {
  std::vector<Slot> slots = plan.outputs;
  for (Slot slot = 0; slot < Count(plan.slot_types); ++slot) {
    if (!absl::c_binary_search(plan.outputs, slot)) slots.push_back(slot);
  }
  std::erase_if(slots, [&](Slot slot) { return !IsFloat(plan.slot_types[slot].dtype); });
  return slots;
}

// Where a node is from. `what` is the fault that it has, and `action` says that it made it.
std::string Describe(const BoundCall& bound, const UnrolledCall& unrolled, NodeId id,
                     absl::string_view what, absl::string_view action) {
  const Value node(&unrolled.graph(), id);
  if (node.node().op == Op::kInput) {
    return absl::StrCat("the ", NameOfSource(bound, unrolled.SourceOf(node)), " holds ", what,
                        " already");
  }
  const auto [root, is_backward, is_tangent] = unrolled.lineage()->Of(id);
  const std::vector<Trace::Place>& places = unrolled.trace().places;
  const auto place = absl::c_partition_point(
      places, [root = root](const Trace::Place& each) { return each.end <= root; });
  if (place == places.end()) {
    if (node.node().op == Op::kFull) return absl::StrCat("it is a constant, and ", what);
    if (node.node().Is(Elementwise::kCast)) {
      return absl::StrCat("rounding to ", DTypeName(node.dtype()), " ", action);
    }
    return absl::StrCat("weighting or adding up the gradients ", action);
  }
  const std::string pass = absl::StrCat(is_tangent ? "the derivative of " : "", "the ",
                                        is_backward ? "backward" : "forward", " pass");
  return bound.call.graph->program->Annotate(absl::StrCat(pass, " ", action, " here"), *place);
}

std::string Describe(const BoundCall& bound, const UnrolledCall& unrolled, const Blame& blame) {
  std::string story;
  if (blame.infinity) {
    story += "\n" + Describe(bound, unrolled, *blame.infinity, "an infinity", "makes an infinity");
  }
  if (blame.nan) {
    story += "\n" + Describe(bound, unrolled, *blame.nan, "a NaN",
                             blame.infinity ? "turns it into a NaN" : "makes a NaN");
  }
  return story;
}

absl::StatusOr<std::string> Investigate(Engine& engine, const BoundCall& bound, int64_t seed,
                                        CallStats& stats) {
  GW_ASSIGN_OR_RETURN(const CallGraph whole, BuildCallGraph(bound, Purpose::kBlame));
  const std::vector<Slot> slots = FloatSlots(whole.plan);
  std::vector<Value> values;
  values.reserve(slots.size());
  for (const Slot slot : slots) values.push_back(whole.outputs[slot]);
  GW_ASSIGN_OR_RETURN(const auto executable,
                      engine.Load(whole.unrolled.graph(), BlameCodes(values),
                                  engine.device().compile_options(), bound.call.arithmetic, stats));
  GW_ASSIGN_OR_RETURN(const std::vector<Result> codes,
                      executable->Run(whole.plan.Arguments(bound, seed),
                                      std::vector(slots.size(), Residence::kHost), stats));

  for (int i = 0; i < Count(slots); ++i) {
    const HostTensor code = {{DType::kInt64, {}}, std::get<std::string>(codes[i])};
    const Blame blame = Blame::Decode(code.ToIntegers()[0]);
    if (!blame.nan && !blame.infinity) continue;
    return absl::StrCat("there is ", blame.nan ? "a NaN" : "an infinity", " in the ",
                        NamesOfSlots(bound, whole.plan)[slots[i]],
                        whole.plan.draws_random_numbers ? absl::StrCat(", with seed ", seed) : "",
                        Describe(bound, whole.unrolled, blame));
  }
  // Sums that run in another order can overflow differently.
  return absl::UnknownError("it did not come again");
}

}  // namespace

absl::Status NonFiniteError(Engine& engine, const BoundCall& bound, int64_t seed,
                            CallStats& stats) {
  const auto story = CatchErrors([&] { return Investigate(engine, bound, seed, stats); });
  if (story.ok()) return Failure(Reason::kNonFiniteValue, *story);
  return Failure(Reason::kNonFiniteValue,
                 "a result holds a NaN or an infinity, and a second run did not find its source: ",
                 story.status().message());
}

}  // namespace gradwire

#include "core/engine/call_names.h"

#include "core/engine/errors.h"

namespace gradwire {
namespace {

std::string BoundName(const BoundCall& bound, int binding, int position) {
  const auto& [parameters, prefix] = bound.call.bindings[binding];
  return Quote(
      absl::StrCat(prefix, prefix.empty() ? "" : ".", (*parameters->schema())[position].name));
}

}  // namespace

std::string NameOfSource(const BoundCall& bound, const Source& source) {
  const auto [kind, index, position] = source;
  switch (kind) {
    using enum Source::Kind;
    case kParameter: return "parameter " + BoundName(bound, index, position);
    case kAccumulator:
      return "accumulator of " + BoundName(bound, bound.targets[index].binding, position);
    case kInput: return "input " + Quote(bound.call.inputs[index].name);
    case kSeed: return "seed";
    case kCotangent: return "cotangent";
    case kTangent: return "tangent of " + Quote(bound.call.direction->tangents[index].name);
    case kResidual: return absl::StrCat("tape's value ", index + 1);
    case kUnread: return "unread input";
    case kDoubleNumbers:
    case kFloatNumbers: break;
  }
  return "call's weights";
}

std::vector<std::string> NamesOfSlots(const BoundCall& bound, const CallPlan& plan) {
  const Call& call = bound.call;
  std::vector<std::string> names(plan.slot_types.size());
  const auto name = [&](Slot slot, const auto&... parts) {
    if (slot != kAbsent) names[slot] = absl::StrCat(parts...);
  };
  const auto name_each = [&](absl::Span<const Slot> slots, absl::string_view kind,
                             absl::Span<const OutputRequest> requests) {
    for (int i = 0; i < Count(slots); ++i) name(slots[i], kind, Quote(requests[i].name));
  };
  name_each(plan.outputs, "output ", call.outputs);
  name_each(plan.output_tangents, "derivative of ", call.outputs);
  name_each(plan.input_gradients, "gradient by ", bound.requested_input_gradients());
  name(plan.example_norms, "norms of the examples");
  for (int i = 0; i < Count(plan.residuals); ++i) name(plan.residuals[i], "tape's value ", i + 1);
  for (int i = 0; i < Count(plan.updates); ++i) {
    const auto [position, slot] = plan.updates[i];
    name(slot, "update of ", BoundName(bound, bound.update_bindings[i], position));
  }
  for (int i = 0; i < Count(plan.targets); ++i) {
    const CallPlan::Target& target = plan.targets[i];
    name(target.weight, "weight of target ", i + 1);
    for (int position = 0; position < Count(target.entries); ++position) {
      const std::string parameter = BoundName(bound, bound.targets[i].binding, position);
      name(target.entries[position], "gradient by ", parameter);
      name(target.rows[position], "rows of the gradient by ", parameter);
    }
  }
  name(plan.any_non_finite, "test for NaNs and infinities");
  return names;
}

}  // namespace gradwire

#include "core/engine/bound_call.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/engine/tape.h"

namespace gradwire {
namespace {

constexpr size_t kMaxSets = 1024;
constexpr size_t kMaxBoundTensors = 1'000'000;

// A short request can name a large set many times, so this comes before any work for each tensor.
absl::Status CheckSize(const Call& call, absl::Span<const GradientTarget> targets) {
  if (call.bindings.size() > kMaxSets || targets.size() > kMaxSets) {
    return Failure(Reason::kLimitExceeded, "a call may have at most ", kMaxSets,
                   " parameter bindings, and as many targets");
  }
  size_t bound = call.inputs.size();
  size_t differentiated = 0;
  for (const Binding& binding : call.bindings) bound += binding.parameters->schema()->size();
  for (const GradientTarget& target : targets)
    differentiated += target.parameters->schema()->size();
  if (bound > kMaxBoundTensors || differentiated > kMaxBoundTensors) {
    return Failure(Reason::kLimitExceeded, "a call may bind at most ", kMaxBoundTensors,
                   " tensors, and differentiate by as many");
  }
  return absl::OkStatus();
}

absl::StatusOr<int> FirstBinding(const Call& call, const ParametersRef& parameters) {
  for (int i = 0; i < Count(call.bindings); ++i) {
    if (call.bindings[i].parameters == parameters) return i;
  }
  return InvalidRequest("a target or an update names a parameter set that the call doesn't bind");
}

absl::Status CheckTarget(const GradientTarget& target) {
  if (const double* weight = std::get_if<double>(&target.weight)) {
    GW_RETURN_IF_ERROR(CheckFiniteAndNotNegative("the weight", *weight));
  }
  if (target.into == nullptr) return absl::OkStatus();
  if (target.destination != Destination::kKeep) {
    return InvalidRequest("a gradient that goes into an accumulator takes no destination");
  }
  return target.into->CheckBelongsTo(*target.parameters->schema());
}

absl::Status CheckPerExample(const Call& call, const PerExample& request) {
  GW_RETURN_IF_ERROR(CheckFiniteAndNotNegative("clip_norm", request.clip_norm.value_or(0)));
  GW_RETURN_IF_ERROR(CheckFiniteAndNotNegative("noise_std", request.noise_std));
  const BackwardPass& backward = *call.backward;
  const auto is_weighted_by_output = [](const GradientTarget& target) {
    return std::holds_alternative<absl::string_view>(target.weight);
  };
  if (call.direction || call.tape != nullptr || !call.updates.empty() || backward.cotangent ||
      !backward.inputs.empty() || absl::c_any_of(backward.targets, is_weighted_by_output)) {
    return InvalidRequest(
        "per_example cannot go with a direction, a tape, updates, a cotangent, "
        "input_gradients or a weight_output");
  }
  return absl::OkStatus();
}

absl::Status CheckOptionsAgree(const Call& call, absl::Span<const GradientTarget> targets) {
  if (call.tape != nullptr && (call.records_tape || !call.updates.empty())) {
    return InvalidRequest("a call on a tape cannot record another, or make updates");
  }
  const auto is_kept = [](const GradientTarget& each) {
    return each.destination == Destination::kKeep;
  };
  if (call.direction && call.direction->is_batch && absl::c_any_of(targets, is_kept)) {
    return InvalidRequest(
        "a batch of directions gives no gradient set: ask for the targets inline");
  }
  if (!call.backward || !call.backward->per_example) return absl::OkStatus();
  return CheckPerExample(call, *call.backward->per_example);
}

absl::Status LockWritten(const Call& call, absl::Span<const GradientTarget> targets,
                         Transaction& transaction) {
  absl::InlinedVector<std::shared_ptr<SharedObject>, 2> written;
  for (const GradientTarget& target : targets) {
    GW_RETURN_IF_ERROR(CheckTarget(target));
    if (target.into == nullptr) continue;
    if (absl::c_linear_search(written, target.into)) {
      return InvalidRequest("two targets of one call cannot share an accumulator");
    }
    written.push_back(target.into);
  }
  for (const UpdateRequest& update : call.updates) written.push_back(update.parameters);
  transaction.Lock(written);
  return absl::OkStatus();
}

void AddScope(const BoundCall& bound, PlanKey& key) {
  const Call& call = bound.call;
  key.Add(call.bindings.size(), call.inputs.size(), call.constants);
  for (int i = 0; i < Count(call.bindings); ++i) {
    const Binding& binding = call.bindings[i];
    key.Add(binding.prefix, binding.parameters->schema()->signature(), bound.sets[i].first_binding);
  }
  for (const InlineInput& input : call.inputs) {
    key.Add(input.name, input.tensor.type, input.overrides);
    if (DecidesShape(*call.graph, input)) key.Add(DecidingBytes(input));
  }
}

void AddNames(absl::Span<const OutputRequest> requests, PlanKey& key) {
  key.Add(requests.size());
  for (const OutputRequest& request : requests) key.Add(request.name);
}

void AddTape(const BoundCall& bound, PlanKey& key) {
  const Call& call = bound.call;
  key.Add(call.records_tape, call.tape != nullptr);
  for (int i = 0; call.records_tape && i < Count(bound.sets); ++i) {
    for (const bool trainable : bound.sets[i].state->trainable) key.Add(trainable);
  }
  if (call.tape == nullptr) return;
  key.Add(BytesOf(call.tape->residual_nodes), call.tape->variables.size());
  for (const std::string& variable : call.tape->variables) key.Add(variable);
}

void AddDirection(const std::optional<Direction>& direction, PlanKey& key) {
  key.Add(direction.has_value());
  if (!direction) return;
  key.Add(direction->is_batch, direction->tangents.size());
  for (const Tangent& tangent : direction->tangents) key.Add(tangent.name, tangent.tensor.type);
}

void AddPerExample(const std::optional<PerExample>& request, PlanKey& key) {
  key.Add(request.has_value());
  if (!request) return;
  key.Add(request->clip_norm.has_value(), request->noise_std > 0, request->inputs.size());
  for (const absl::string_view name : request->inputs) key.Add(name);
}

void AddTarget(const GradientTarget& request, const BoundCall::Target& target,
               const ParameterState& parameters, PlanKey& key) {
  key.Add(target.binding, request.weight.index(), request.names.size(),
          request.destination == Destination::kFetch);
  if (const auto* name = std::get_if<absl::string_view>(&request.weight)) key.Add(*name);
  for (const absl::string_view name : request.names) key.Add(name);
  for (int i = 0; i < Count(parameters.trainable); ++i) {
    key.Add(parameters.trainable[i], target.HasDenseEntry(i));
  }
}

}  // namespace

absl::StatusOr<BoundCall> BoundCall::Create(const Call& call, Transaction& transaction) {
  BoundCall bound = {.call = call};
  GW_RETURN_IF_ERROR(CheckSize(call, bound.requested_targets()));
  GW_RETURN_IF_ERROR(CheckOptionsAgree(call, bound.requested_targets()));
  GW_RETURN_IF_ERROR(LockWritten(call, bound.requested_targets(), transaction));

  for (const Binding& binding : call.bindings) {
    GW_ASSIGN_OR_RETURN(const int first, FirstBinding(call, binding.parameters));
    const auto read = [&] {
      return call.tape != nullptr ? call.tape->sets[first].state : binding.parameters->Snapshot();
    };
    auto state = first < Count(bound.sets) ? bound.sets[first].state : read();
    bound.sets.push_back({.state = std::move(state), .first_binding = first});
  }
  for (const GradientTarget& target : bound.requested_targets()) {
    GW_ASSIGN_OR_RETURN(const int binding, FirstBinding(call, target.parameters));
    bound.targets.push_back({binding, target.into == nullptr ? nullptr : target.into->Snapshot()});
    const double* weight = std::get_if<double>(&target.weight);
    bound.numbers.Add(weight == nullptr ? 1 : *weight);
  }
  if (call.backward && call.backward->per_example) {
    bound.numbers.Add(call.backward->per_example->clip_norm.value_or(0));
    bound.numbers.Add(call.backward->per_example->noise_std);
  }
  for (const UpdateRequest& update : call.updates) {
    GW_ASSIGN_OR_RETURN(const int binding, FirstBinding(call, update.parameters));
    GW_ASSIGN_OR_RETURN(const int position, update.parameters->schema()->Find(update.name));
    if (bound.sets[binding].state->trainable[position]) {
      return InvalidRequest(Quote(update.name),
                            " is trainable, and only a frozen tensor can be updated");
    }
    bound.update_bindings.push_back(binding);
  }
  return bound;
}

PlanKey BoundCall::Key() const {
  PlanKey key;
  key.Add(call.graph->id, call.updates.size(), call.backward.has_value());
  key.Add(call.checks_finite, call.arithmetic.deterministic, call.arithmetic.allows_tf32);
  AddScope(*this, key);
  AddNames(call.outputs, key);
  AddTape(*this, key);
  AddDirection(call.direction, key);
  for (int i = 0; i < Count(call.updates); ++i) {
    key.Add(update_bindings[i], call.updates[i].name, call.updates[i].output);
  }
  if (!call.backward) return key;

  key.Add(call.backward->output, call.backward->cotangent.has_value(), targets.size());
  if (call.backward->cotangent) key.Add(call.backward->cotangent->type);
  AddNames(call.backward->inputs, key);
  AddPerExample(call.backward->per_example, key);
  for (int i = 0; i < Count(targets); ++i) {
    AddTarget(call.backward->targets[i], targets[i], *sets[targets[i].binding].state, key);
  }
  return key;
}

absl::Span<const GradientTarget> BoundCall::requested_targets() const {
  if (!call.backward) return {};
  return call.backward->targets;
}

absl::Span<const OutputRequest> BoundCall::requested_input_gradients() const {
  if (!call.backward) return {};
  return call.backward->inputs;
}

}  // namespace gradwire

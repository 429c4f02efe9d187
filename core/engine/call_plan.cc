#include "core/engine/call_plan.h"

#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/autodiff/reverse.h"
#include "core/base/status.h"
#include "core/engine/call_scope.h"
#include "core/engine/errors.h"
#include "core/engine/gathered_rows.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

// Identifies a parameter or an input, however many names it is bound under.
using TensorId = std::tuple<Source::Kind, int, int>;

TensorId IdOf(const Source& source) { return {source.kind, source.index, source.position}; }

absl::Status CheckDistinct(absl::Span<const OutputRequest> requests) {
  absl::flat_hash_set<absl::string_view> seen;
  for (const OutputRequest& request : requests) {
    if (!seen.insert(request.name).second) {
      return InvalidRequest(Quote(request.name), " is asked for twice");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckDifferentiable(absl::string_view name, const TensorType& type) {
  if (IsFloat(type.dtype)) return absl::OkStatus();
  return InvalidRequest("cannot differentiate by ", Quote(name), ": it is ", DTypeName(type.dtype),
                        ", and only float tensors have gradients");
}

// Integers beside floats are data, and absent. Integers alone must be what the caller asks about.
absl::Status CheckAnyDifferentiable(absl::Span<const GradientTarget> targets) {
  absl::Status refusal;
  for (const GradientTarget& target : targets) {
    const Schema& schema = *target.parameters->schema();
    for (int position = 0; position < schema.size(); ++position) {
      const auto& entry = schema[position];
      if (IsFloat(entry.type.dtype)) return absl::OkStatus();
      if (refusal.ok()) refusal = CheckDifferentiable(entry.name, entry.type);
    }
  }
  return refusal;
}

// Every variable that the call needs, once.
std::vector<std::string> NeededVariables(const BoundCall& bound) {
  std::vector<std::string> names;
  absl::flat_hash_set<absl::string_view> seen;
  const auto need = [&](absl::string_view name) {
    if (seen.insert(name).second) names.emplace_back(name);
  };
  for (const OutputRequest& output : bound.call.outputs) need(output.name);
  for (const UpdateRequest& update : bound.call.updates) need(update.output);
  if (bound.call.backward) need(bound.call.backward->output);
  for (const GradientTarget& target : bound.requested_targets()) {
    if (const auto* name = std::get_if<absl::string_view>(&target.weight)) need(*name);
  }
  return names;
}

// Grows the program's graph into the whole call's. Its methods may throw GraphError.
class CallPlanner {
 public:
  explicit CallPlanner(const BoundCall& bound) : bound_(bound), call_(bound.call) {}

  absl::StatusOr<std::shared_ptr<const CallPlan>> Build(Engine& engine, CallStats& stats) {
    GW_RETURN_IF_ERROR(CheckDistinct(call_.outputs));
    GW_RETURN_IF_ERROR(CheckDistinct(bound_.requested_input_gradients()));
    GW_ASSIGN_OR_RETURN(names_, ResolveNames(bound_));
    GW_RETURN_IF_ERROR(Unroll());
    for (const OutputRequest& output : call_.outputs) {
      plan_.outputs.push_back(AddOutput(variables_.at(output.name)));
    }
    GW_RETURN_IF_ERROR(AddUpdates());
    if (call_.backward) GW_RETURN_IF_ERROR(AddBackwardPass(*call_.backward));
    GW_ASSIGN_OR_RETURN(plan_.executable,
                        engine.Load(graph(), outputs_, engine.device().compile_options(),
                                    {.deterministic = call_.deterministic}, stats));
    return std::make_shared<const CallPlan>(std::move(plan_));
  }

 private:
  Graph& graph() const { return *trace_.graph; }

  Value AddInput(TensorType type, Source source) {
    plan_.sources.push_back(source);
    return graph().AddInput(std::move(type));
  }

  Slot AddOutput(Value value) {
    outputs_.push_back(value);
    plan_.slot_types.push_back(value.type());
    return Count(outputs_) - 1;
  }

  absl::Status Unroll() {
    const std::vector<std::string> needed = NeededVariables(bound_);
    auto trace = call_.graph->program->Unroll(names_.scope, needed);
    if (!trace.ok()) return WithReason(trace.status(), Reason::kInvalidGraph);
    trace_ = *std::move(trace);

    for (int i = 0; i < Count(needed); ++i) variables_[needed[i]] = trace_.outputs[i];
    plan_.sources.resize(graph().inputs().size());
    for (const auto& [name, value] : trace_.inputs) {
      plan_.sources[value.node().index] = names_.sources.at(name);
    }
    if (trace_.seed) plan_.sources[trace_.seed->node().index] = {.kind = Source::Kind::kSeed};
    plan_.draws_random_numbers = trace_.seed.has_value();
    return absl::OkStatus();
  }

  absl::Status AddUpdates() {
    absl::flat_hash_set<std::pair<int, int>> updated;
    for (int i = 0; i < Count(call_.updates); ++i) {
      const UpdateRequest& update = call_.updates[i];
      const Schema& schema = *update.parameters->schema();
      GW_ASSIGN_OR_RETURN(const int position, schema.Find(update.name));
      if (!updated.emplace(bound_.update_bindings[i], position).second) {
        return InvalidRequest(Quote(update.name), " is updated twice");
      }
      const TensorType& type = schema[position].type;
      const Value value = variables_.at(update.output);
      if (value.shape() != type.shape) {
        return InvalidRequest("cannot update ", Quote(update.name), " of shape ",
                              ShapeToString(type.shape), " with ", Quote(update.output),
                              " of shape ", ShapeToString(value.shape()));
      }
      plan_.updates.push_back({position, AddOutput(Cast(value, type.dtype))});
    }
    return absl::OkStatus();
  }

  absl::Status AddBackwardPass(const BackwardPass& backward) {
    if (backward.targets.empty() && backward.inputs.empty()) {
      return InvalidRequest("nothing to differentiate by: give targets or input_gradients");
    }
    if (backward.inputs.empty()) GW_RETURN_IF_ERROR(CheckAnyDifferentiable(backward.targets));
    std::vector<std::vector<int>> positions;
    for (int i = 0; i < Count(backward.targets); ++i) {
      GW_ASSIGN_OR_RETURN(positions.emplace_back(), WantTarget(i));
    }
    for (const OutputRequest& input : backward.inputs) GW_RETURN_IF_ERROR(WantInput(input.name));
    GW_RETURN_IF_ERROR(Differentiate(backward));

    const NumberInputs weights(graph(), bound_.weights.size());
    plan_.sources.push_back({.kind = Source::Kind::kDoubleWeights});
    plan_.sources.push_back({.kind = Source::Kind::kFloatWeights});
    for (int i = 0; i < Count(backward.targets); ++i) {
      GW_RETURN_IF_ERROR(AddTarget(i, positions[i], weights));
    }
    for (const OutputRequest& input : backward.inputs) {
      const std::optional<Value>& gradient = gradients_.at(IdOf(names_.sources.at(input.name)));
      plan_.input_gradients.push_back(gradient ? AddOutput(*gradient) : kAbsent);
    }
    return absl::OkStatus();
  }

  // Returns the positions of the parameters that the target differentiates by.
  absl::StatusOr<std::vector<int>> WantTarget(int index) {
    const GradientTarget& target = call_.backward->targets[index];
    const Schema& schema = *target.parameters->schema();
    const int binding = bound_.targets[index].binding;
    GW_ASSIGN_OR_RETURN(const std::vector<int> selected, schema.SelectFloats(target.names));
    std::vector<int> positions;
    for (const int position : selected) {
      if (!bound_.sets[binding].state->trainable[position]) continue;
      positions.push_back(position);
      gradients_.try_emplace({Source::Kind::kParameter, binding, position});
    }
    return positions;
  }

  absl::Status WantInput(absl::string_view name) {
    const auto source = names_.sources.find(name);
    if (source == names_.sources.end() || source->second.kind != Source::Kind::kInput) {
      return InvalidRequest("cannot differentiate by ", Quote(name),
                            ": the call has no input of that name");
    }
    gradients_.try_emplace(IdOf(source->second));
    return CheckDifferentiable(name, call_.inputs[source->second.index].tensor.type);
  }

  absl::StatusOr<Value> Cotangent(const BackwardPass& backward, Value output) {
    if (!IsFloat(output.dtype())) {
      return InvalidRequest("cannot differentiate ", Quote(backward.output), ": it is ",
                            DTypeName(output.dtype()), ", not a float tensor");
    }
    const TensorType type = GradientType(output.type());
    if (!backward.cotangent) {
      if (output.element_count() == 1) return Full(graph(), type, 1.0);
      return InvalidRequest("the output ", Quote(backward.output), " has shape ",
                            ShapeToString(type.shape),
                            ": reduce it to one element, or give a cotangent of that shape");
    }
    const TensorType& given = backward.cotangent->type;
    if (given.shape != type.shape) {
      return InvalidRequest("the cotangent has shape ", ShapeToString(given.shape),
                            ", but the output ", Quote(backward.output), " has shape ",
                            ShapeToString(type.shape));
    }
    return Cast(AddInput(given, {.kind = Source::Kind::kCotangent}), type.dtype);
  }

  // One sweep, for everything wanted.
  absl::Status Differentiate(const BackwardPass& backward) {
    const Value output = variables_.at(backward.output);
    GW_ASSIGN_OR_RETURN(const Value cotangent, Cotangent(backward, output));
    const auto id_of = [&](Value input) { return IdOf(plan_.sources[input.node().index]); };
    std::vector<Value> by;
    for (const Trace::Input& input : trace_.inputs) {
      if (gradients_.contains(id_of(input.value))) by.push_back(input.value);
    }
    const std::vector<std::optional<Value>> found = Gradients(output, cotangent, by);
    for (int i = 0; i < Count(by); ++i) {
      if (!found[i]) continue;
      std::optional<Value>& total = gradients_.at(id_of(by[i]));
      total = total ? *total + *found[i] : *found[i];
    }
    return absl::OkStatus();
  }

  absl::Status AddTarget(int index, absl::Span<const int> positions, const NumberInputs& weights) {
    const GradientTarget& request = call_.backward->targets[index];
    const BoundCall::Target& target = bound_.targets[index];
    CallPlan::Target& slots = plan_.targets.emplace_back();
    slots.entries.assign(request.parameters->schema()->size(), kAbsent);
    slots.rows = slots.entries;

    std::optional<Value> variable;
    if (const auto* name = std::get_if<absl::string_view>(&request.weight)) {
      GW_ASSIGN_OR_RETURN(variable, WeightVariable(*name));
      slots.weight = AddOutput(Cast(*variable, DType::kFloat64));
    }
    for (const int position : positions) {
      std::optional<Value> entry =
          gradients_.at({Source::Kind::kParameter, target.binding, position});
      if (!entry) continue;
      if (request.destination != Destination::kFetch && !target.HasDenseEntry(position)) {
        if (const std::optional<GatheredRows> rows = FindGatheredRows(*entry)) {
          slots.rows[position] = AddOutput(rows->numbers);
          entry = rows->values;
        }
      }
      if (variable) entry = *entry * Cast(*variable, entry->dtype());
      if (std::holds_alternative<double>(request.weight)) {
        entry = *entry * weights.Get(index, entry->dtype());
      }
      if (target.HasDenseEntry(position)) {
        entry = AddInput(entry->type(), {Source::Kind::kAccumulator, index, position}) + *entry;
      }
      slots.entries[position] = AddOutput(*entry);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Value> WeightVariable(absl::string_view name) const {
    const Value weight = variables_.at(name);
    if (weight.element_count() == 1) return Reshape(weight, {});
    return InvalidRequest("the weight ", Quote(name), " must have one element, but has shape ",
                          ShapeToString(weight.shape()));
  }

  const BoundCall& bound_;
  const Call& call_;
  CallScope names_;
  Trace trace_;
  absl::flat_hash_map<std::string, Value> variables_;
  // Has a key for each tensor that the call differentiates by.
  absl::flat_hash_map<TensorId, std::optional<Value>> gradients_;
  std::vector<Value> outputs_;
  CallPlan plan_;
};

}  // namespace

int64_t CallPlan::footprint_bytes() const {
  size_t size_bytes = sizeof(CallPlan) + sources.size() * sizeof(Source) +
                      slot_types.size() * (sizeof(TensorType) + sizeof(Slot));
  for (const Target& target : targets) size_bytes += 2 * target.entries.size() * sizeof(Slot);
  return executable->footprint_bytes() + static_cast<int64_t>(size_bytes);
}

absl::StatusOr<std::shared_ptr<const CallPlan>> PlanCall(Engine& engine, const BoundCall& bound,
                                                         CallStats& stats) {
  return CatchErrors([&] { return CallPlanner(bound).Build(engine, stats); });
}

}  // namespace gradwire

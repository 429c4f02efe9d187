#include "core/engine/call_plan.h"

#include <optional>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "core/autodiff/blame.h"
#include "core/autodiff/residuals.h"
#include "core/autodiff/substitute.h"
#include "core/base/status.h"
#include "core/engine/backward_pass.h"
#include "core/engine/direction.h"
#include "core/engine/errors.h"
#include "core/engine/examples.h"
#include "core/engine/gathered_rows.h"
#include "core/engine/tape.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

absl::Status CheckDistinct(absl::Span<const OutputRequest> requests) {
  absl::flat_hash_set<absl::string_view> seen;
  for (const OutputRequest& request : requests) {
    if (!seen.insert(request.name).second) {
      return InvalidRequest(Quote(request.name), " is asked for twice");
    }
  }
  return absl::OkStatus();
}

// Every variable that the call needs, once.
std::vector<std::string> NeededVariables(const BoundCall& bound) {
  std::vector<std::string> names;
  absl::flat_hash_set<absl::string_view> seen;
  const auto need = [&](absl::string_view name) {
    if (seen.insert(name).second) names.emplace_back(name);
  };
  // With the tape's own first, its nodes have the same ids again.
  if (bound.call.tape != nullptr) absl::c_for_each(bound.call.tape->variables, need);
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
  CallPlanner(const BoundCall& bound, UnrolledCall unrolled, std::optional<Examples> examples)
      : bound_(bound),
        call_(bound.call),
        unrolled_(std::move(unrolled)),
        examples_(std::move(examples)) {}

  absl::StatusOr<CallGraph> Build(Purpose purpose) && {
    for (const OutputRequest& output : call_.outputs)
      values_.push_back(unrolled_.variable(output.name));
    if (purpose == Purpose::kRun && call_.records_tape) AddResiduals();
    if (call_.direction) {
      GW_ASSIGN_OR_RETURN(direction_, DirectionInGraph::Create(*call_.direction, unrolled_));
    }
    GW_RETURN_IF_ERROR(AddUpdates());
    if (call_.backward) {
      GW_RETURN_IF_ERROR(AddBackwardPass());
    } else if (direction_) {
      AddOutputTangents();
    }
    for (const Value value : values_) plan_.outputs.push_back(AddOutput(value));
    if (purpose == Purpose::kRun && call_.checks_finite) AddFiniteCheck();
    if (purpose == Purpose::kRun && call_.tape != nullptr) ReadResiduals(*call_.tape);
    GW_RETURN_IF_ERROR(CheckRanks());

    plan_.sources = unrolled_.sources();
    for (int i = 0; i < Count(plan_.sources); ++i) {
      if (plan_.sources[i].kind != Source::Kind::kUnread) continue;
      plan_.unread_bytes[i].resize(unrolled_.graph().inputs()[i].size_bytes());
    }
    plan_.draws_random_numbers = unrolled_.draws_random_numbers();
    return CallGraph{std::move(unrolled_), std::move(outputs_), std::move(plan_)};
  }

 private:
  Slot AddOutput(Value value) {
    outputs_.push_back(value);
    plan_.slot_types.push_back(value.type());
    return Count(outputs_) - 1;
  }

  absl::Status CheckRanks() const {
    for (int slot = Count(plan_.residuals); slot < Count(outputs_); ++slot) {
      if (outputs_[slot].rank() <= kMaxRank) continue;
      return InvalidRequest("with its batch, a result would have shape ",
                            ShapeToString(outputs_[slot].shape()), ", and the highest rank is ",
                            kMaxRank);
    }
    return absl::OkStatus();
  }

  void AddFiniteCheck() {
    std::vector<Value> floats(outputs_.begin() + Count(plan_.residuals), outputs_.end());
    std::erase_if(floats, [](Value value) { return !IsFloat(value.dtype()); });
    plan_.any_non_finite = AddOutput(AnyNonFinite(unrolled_.graph(), floats));
  }

  void AddResiduals() {
    std::vector<Value> floats = values_;
    std::erase_if(floats, [](Value value) { return !IsFloat(value.dtype()); });
    std::vector<Value> by;
    for (const auto& [name, input] : unrolled_.trace().inputs) {
      const auto [kind, index, position] = unrolled_.SourceOf(input);
      const bool is_parameter = kind == Source::Kind::kParameter;
      if (is_parameter ? bound_.sets[index].state->trainable[position] : IsFloat(input.dtype())) {
        by.push_back(input);
      }
    }
    for (const Value residual : Residuals(floats, by)) {
      plan_.residual_nodes.push_back(residual.id());
      plan_.residuals.push_back(AddOutput(residual));
    }
  }

  void ReadResiduals(const Tape& tape) {
    Replacements kept;
    for (int i = 0; i < Count(tape.residual_nodes); ++i) {
      const NodeId id = tape.residual_nodes[i];
      kept[id] = unrolled_.AddInput(unrolled_.graph().node(id).type, {Source::Kind::kResidual, i});
    }
    outputs_ = Substitute(outputs_, std::move(kept));
  }

  void AddOutputTangents() {
    std::vector<Value> floats = values_;
    std::erase_if(floats, [](Value value) { return !IsFloat(value.dtype()); });
    const std::vector<Value> tangents = direction_->DerivativesOf(floats);
    auto next = tangents.begin();
    for (const Value value : values_) {
      plan_.output_tangents.push_back(IsFloat(value.dtype()) ? AddOutput(*next++) : kAbsent);
    }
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
      const Value value = unrolled_.variable(update.output);
      if (value.shape() != type.shape) {
        return InvalidRequest("cannot update ", Quote(update.name), " of shape ",
                              ShapeToString(type.shape), " with ", Quote(update.output),
                              " of shape ", ShapeToString(value.shape()));
      }
      plan_.updates.push_back({position, AddOutput(Cast(value, type.dtype))});
    }
    return absl::OkStatus();
  }

  absl::Status AddBackwardPass() {
    GW_ASSIGN_OR_RETURN(CallGradients gradients, Differentiate(bound_, unrolled_));
    const int count = bound_.numbers.size();
    const NumberInputs numbers = {
        unrolled_.AddInput({DType::kFloat64, {count}}, {.kind = Source::Kind::kDoubleNumbers}),
        unrolled_.AddInput({DType::kFloat32, {count}}, {.kind = Source::Kind::kFloatNumbers})};
    if (direction_) gradients.Replace(direction_->DerivativesOf(gradients.Present()));
    if (examples_) gradients.Replace(SumOverExamples(gradients.Present(), numbers));

    for (int i = 0; i < Count(gradients.targets); ++i) {
      GW_RETURN_IF_ERROR(AddTarget(i, gradients.targets[i], numbers));
    }
    for (const std::optional<Value>& gradient : gradients.inputs) {
      plan_.input_gradients.push_back(gradient ? AddOutput(*gradient) : kAbsent);
    }
    return absl::OkStatus();
  }

  // Also gives the outputs an axis of examples.
  std::vector<Value> SumOverExamples(absl::Span<const Value> gradients,
                                     const NumberInputs& numbers) {
    const int output_count = Count(values_);
    values_.insert(values_.end(), gradients.begin(), gradients.end());
    const std::vector<Value> all = examples_->ForEach(values_, unrolled_);
    values_.assign(all.begin(), all.begin() + output_count);
    const auto each = absl::MakeConstSpan(all).subspan(output_count);
    const Value norms = examples_->Norms(each, unrolled_.graph());
    plan_.example_norms = AddOutput(norms);

    const PerExample& request = *call_.backward->per_example;
    Examples::Privacy privacy;
    if (request.clip_norm) privacy.clip_norm = numbers.Get(bound_.clip_norm_at(), DType::kFloat64);
    if (request.noise_std > 0)
      privacy.noise_std = numbers.Get(bound_.noise_std_at(), DType::kFloat64);
    return examples_->Sums(each, norms, privacy, unrolled_);
  }

  absl::Status AddTarget(int index, absl::Span<const std::optional<Value>> gradients,
                         const NumberInputs& numbers) {
    const GradientTarget& request = call_.backward->targets[index];
    const BoundCall::Target& target = bound_.targets[index];
    CallPlan::Target& slots = plan_.targets.emplace_back();
    slots.entries.assign(gradients.size(), kAbsent);
    slots.rows = slots.entries;

    std::optional<Value> variable;
    if (const auto* name = std::get_if<absl::string_view>(&request.weight)) {
      GW_ASSIGN_OR_RETURN(variable, WeightVariable(*name));
      slots.weight = AddOutput(Cast(*variable, DType::kFloat64));
    }
    for (int position = 0; position < Count(gradients); ++position) {
      std::optional<Value> entry = gradients[position];
      if (!entry) continue;
      if (request.destination != Destination::kFetch && !target.HasDenseEntry(position)) {
        if (const std::optional<GatheredRows> rows = FindGatheredRows(*entry)) {
          slots.rows[position] = AddOutput(rows->numbers);
          entry = rows->values;
        }
      }
      if (variable) entry = *entry * Cast(*variable, entry->dtype());
      if (std::holds_alternative<double>(request.weight)) {
        entry = *entry * numbers.Get(index, entry->dtype());
      }
      if (target.HasDenseEntry(position)) {
        entry = unrolled_.AddInput(entry->type(), {Source::Kind::kAccumulator, index, position}) +
                *entry;
      }
      slots.entries[position] = AddOutput(*entry);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Value> WeightVariable(absl::string_view name) const {
    const Value weight = unrolled_.variable(name);
    if (weight.element_count() == 1) return Reshape(weight, {});
    return InvalidRequest("the weight ", Quote(name), " must have one element, but has shape ",
                          ShapeToString(weight.shape()));
  }

  const BoundCall& bound_;
  const Call& call_;
  UnrolledCall unrolled_;
  const std::optional<Examples> examples_;
  std::optional<DirectionInGraph> direction_;
  std::vector<Value> values_;  // Of the call's outputs.
  std::vector<Value> outputs_;
  CallPlan plan_;
};

}  // namespace

absl::InlinedVector<Argument, 16> CallPlan::Arguments(const BoundCall& bound,
                                                      const int64_t& seed) const {
  absl::InlinedVector<Argument, 16> arguments;
  arguments.reserve(sources.size());
  for (const Source& source : sources) arguments.push_back(ArgumentAt(bound, source, seed));
  for (const auto& [input, bytes] : unread_bytes) arguments[input] = bytes;
  return arguments;
}

int64_t CallPlan::footprint_bytes() const {
  size_t size_bytes = sizeof(CallPlan) + sources.size() * sizeof(Source) +
                      slot_types.size() * (sizeof(TensorType) + sizeof(Slot));
  for (const Target& target : targets) size_bytes += 2 * target.entries.size() * sizeof(Slot);
  for (const auto& [input, bytes] : unread_bytes) size_bytes += bytes.size();
  return executable->footprint_bytes() + static_cast<int64_t>(size_bytes);
}

absl::StatusOr<CallGraph> BuildCallGraph(const BoundCall& bound, Purpose purpose) {
  const Call& call = bound.call;
  GW_RETURN_IF_ERROR(CheckDistinct(call.outputs));
  GW_RETURN_IF_ERROR(CheckDistinct(bound.requested_input_gradients()));
  GW_ASSIGN_OR_RETURN(CallScope names, ResolveNames(bound));
  names.scope.notes_places = purpose == Purpose::kBlame;
  std::optional<Examples> examples;
  if (call.backward && call.backward->per_example) {
    GW_ASSIGN_OR_RETURN(examples, Examples::Create(bound, names));
  }
  std::vector<std::string> variables = NeededVariables(bound);
  GW_ASSIGN_OR_RETURN(UnrolledCall unrolled,
                      UnrolledCall::Create(call, std::move(names), variables));
  GW_ASSIGN_OR_RETURN(
      CallGraph whole, CatchErrors([&] {
        return CallPlanner(bound, std::move(unrolled), std::move(examples)).Build(purpose);
      }));
  whole.plan.variables = std::move(variables);
  return whole;
}

absl::StatusOr<std::shared_ptr<const CallPlan>> PlanCall(Engine& engine, const BoundCall& bound,
                                                         CallStats& stats) {
  GW_ASSIGN_OR_RETURN(CallGraph whole, BuildCallGraph(bound, Purpose::kRun));
  GW_ASSIGN_OR_RETURN(whole.plan.executable,
                      engine.Load(whole.unrolled.graph(), whole.outputs,
                                  engine.device().compile_options(), bound.call.arithmetic, stats));
  return std::make_shared<const CallPlan>(std::move(whole.plan));
}

}  // namespace gradwire

#include "core/engine/compute.h"

#include <cstring>
#include <map>
#include <utility>

#include "core/base/status.h"
#include "core/engine/accumulate.h"
#include "core/engine/bound_call.h"
#include "core/engine/call_plan.h"
#include "core/engine/errors.h"
#include "core/engine/model_updates.h"
#include "core/engine/non_finite.h"
#include "core/engine/tape.h"
#include "core/engine/unrolled_call.h"

namespace gradwire {
namespace {

// One run of a plan for one call.
class CallRun {
 public:
  CallRun(Engine& engine, const BoundCall& bound, const CallPlan& plan, Transaction& transaction)
      : engine_(engine),
        bound_(bound),
        call_(bound.call),
        plan_(plan),
        transaction_(transaction),
        budget_(call_.budget),
        residences_(plan.slot_types.size(), Residence::kDevice) {}

  absl::StatusOr<CallResult> Run() {
    GW_RETURN_IF_ERROR(ChooseResidences());
    CallResult result;
    if (plan_.draws_random_numbers) result.seed = seed_ = SeedOf(call_);
    GW_RETURN_IF_ERROR(Execute());

    result.outputs = Deliver(call_.outputs, plan_.outputs);
    result.input_gradients = Deliver(bound_.requested_input_gradients(), plan_.input_gradients);
    result.output_tangents = Deliver(TangentRequests(), plan_.output_tangents);
    if (plan_.example_norms != kAbsent)
      result.example_norms = TakeFetched("norms", plan_.example_norms).tensor;
    if (call_.records_tape) result.tape = RecordTape(result.seed);
    for (int i = 0; i < Count(bound_.targets); ++i) {
      GW_ASSIGN_OR_RETURN(result.targets.emplace_back(), DeliverTarget(i));
    }
    StageUpdates();
    result.versions.reserve(bound_.sets.size());
    for (const BoundCall::Set& set : bound_.sets) result.versions.push_back(set.state->version);
    return result;
  }

 private:
  void PlanToFetch(absl::string_view name, Slot slot) {
    if (slot == kAbsent) return budget_.Spend(name);
    budget_.Spend(name, plan_.slot_types[slot]);
    residences_[slot] = Residence::kHost;
  }

  void PlanToFetch(absl::Span<const OutputRequest> requests, absl::Span<const Slot> slots) {
    for (int i = 0; i < Count(requests); ++i) {
      if (requests[i].destination == Destination::kFetch) PlanToFetch(requests[i].name, slots[i]);
    }
  }

  // A tangent goes where its output does.
  absl::Span<const OutputRequest> TangentRequests() const {
    return absl::MakeConstSpan(call_.outputs).first(plan_.output_tangents.size());
  }

  absl::Status ChooseResidences() {
    PlanToFetch(TangentRequests(), plan_.output_tangents);
    if (plan_.example_norms != kAbsent) PlanToFetch("norms", plan_.example_norms);
    if (plan_.any_non_finite != kAbsent) residences_[plan_.any_non_finite] = Residence::kHost;
    PlanToFetch(call_.outputs, plan_.outputs);
    PlanToFetch(bound_.requested_input_gradients(), plan_.input_gradients);
    for (int i = 0; i < Count(bound_.targets); ++i) {
      const GradientTarget& request = bound_.requested_targets()[i];
      const CallPlan::Target& slots = plan_.targets[i];
      budget_.Spend("");
      if (slots.weight != kAbsent) residences_[slots.weight] = Residence::kHost;
      for (const Slot slot : slots.rows) {
        if (slot != kAbsent) residences_[slot] = Residence::kHost;
      }
      if (request.destination != Destination::kFetch) continue;
      const Schema& schema = *request.parameters->schema();
      for (int position = 0; position < schema.size(); ++position) {
        PlanToFetch(schema[position].name, slots.entries[position]);
      }
    }
    return budget_.Check();
  }

  absl::Status Execute() {
    auto results =
        plan_.executable->Run(plan_.Arguments(bound_, seed_), residences_, transaction_.stats());
    if (!results.ok()) return DeviceFailure(results.status());
    results_ = *std::move(results);
    const Slot flag = plan_.any_non_finite;
    if (flag == kAbsent || std::get<std::string>(results_[flag])[0] == 0) return absl::OkStatus();
    results_.clear();  // The search needs the memory.
    return NonFiniteError(engine_, bound_, seed_, transaction_.stats());
  }

  BufferRef TakeBuffer(Slot slot) { return std::get<BufferRef>(std::move(results_[slot])); }

  FetchedTensor TakeFetched(absl::string_view name, Slot slot) {
    if (slot == kAbsent) return {.name = std::string(name)};
    return {std::string(name),
            HostTensor{plan_.slot_types[slot], std::get<std::string>(std::move(results_[slot]))}};
  }

  Delivered Deliver(absl::Span<const OutputRequest> requests, absl::Span<const Slot> slots) {
    Delivered delivered;
    for (int i = 0; i < Count(requests); ++i) {
      const auto& [name, destination] = requests[i];
      if (destination == Destination::kFetch) {
        delivered.fetched.push_back(TakeFetched(name, slots[i]));
      } else if (destination == Destination::kKeep && slots[i] != kAbsent) {
        delivered.kept.push_back(
            {std::string(name), plan_.slot_types[slots[i]], TakeBuffer(slots[i])});
      }
    }
    return delivered;
  }

  absl::StatusOr<double> WeightOf(const Weight& weight, Slot slot) const {
    if (const double* number = std::get_if<double>(&weight)) return *number;
    if (slot == kAbsent) return 1.0;
    double value = 0;
    std::memcpy(&value, std::get<std::string>(results_[slot]).data(), sizeof value);
    GW_RETURN_IF_ERROR(CheckFiniteAndNotNegative("the weight that the graph computed", value));
    return value;
  }

  Entry TakeEntry(const CallPlan::Target& slots, int position) {
    BufferRef values = TakeBuffer(slots.entries[position]);
    if (slots.rows[position] == kAbsent) return {std::move(values)};
    return Entry::OfRows(std::move(values),
                         TakeFetched("", slots.rows[position]).tensor->ToIntegers());
  }

  absl::Status AddEntriesOf(int index, std::vector<Entry>& entries) {
    const Schema& schema = *bound_.requested_targets()[index].parameters->schema();
    const CallPlan::Target& slots = plan_.targets[index];
    std::vector<Addend> addends;
    for (int position = 0; position < schema.size(); ++position) {
      if (slots.entries[position] == kAbsent) continue;
      if (bound_.targets[index].HasDenseEntry(position)) {
        entries[position] = TakeEntry(slots, position);
      } else {
        const DType dtype = ComputeType(schema[position].type.dtype);
        addends.push_back({position, {dtype, TakeEntry(slots, position)}});
      }
    }
    return AddEntries(engine_, schema, addends, {.deterministic = call_.arithmetic.deterministic},
                      entries, transaction_.stats());
  }

  absl::StatusOr<TargetResult> DeliverTarget(int index) {
    const GradientTarget& request = bound_.requested_targets()[index];
    const BoundCall::Target& target = bound_.targets[index];
    const CallPlan::Target& slots = plan_.targets[index];
    const Schema& schema = *request.parameters->schema();
    GW_ASSIGN_OR_RETURN(double weight, WeightOf(request.weight, slots.weight));
    if (plan_.example_norms != kAbsent) {
      weight *= static_cast<double>(plan_.slot_types[plan_.example_norms].element_count());
    }

    // A weight of zero discards what the plan computed, so a NaN in it goes nowhere.
    GradientState state = target.accumulator ? *target.accumulator : GradientState::Empty(schema);
    if (weight > 0) {
      const auto added =
          Contributions::OfOneGradient(weight, bound_.sets[target.binding].state->version);
      if (request.into != nullptr) GW_RETURN_IF_ERROR(request.into->CheckFresh(added));
      if (request.destination == Destination::kKeep) {
        GW_RETURN_IF_ERROR(AddEntriesOf(index, state.entries));
      }
      state.contributions += added;
    }

    TargetResult result = {.gradients = request.into, .contributions = state.contributions};
    if (request.into != nullptr) {
      transaction_.Stage(*request.into, std::move(state));
    } else if (request.destination == Destination::kKeep) {
      result.gradients = std::make_shared<GradientSet>(request.parameters, std::move(state));
    } else if (request.destination == Destination::kFetch) {
      for (int i = 0; i < schema.size(); ++i) {
        result.fetched.push_back(
            TakeFetched(schema[i].name, weight > 0 ? slots.entries[i] : kAbsent));
      }
    }
    return result;
  }

  TapeRef RecordTape(std::optional<int64_t> seed) {
    Tape tape = {.graph = call_.graph,
                 .constants = call_.constants,
                 .seed = seed,
                 .arithmetic = call_.arithmetic,
                 .variables = plan_.variables,
                 .residual_nodes = plan_.residual_nodes};
    for (int i = 0; i < Count(call_.bindings); ++i) {
      // A state of its own, so that no writer takes the tape for a running call and waits for it.
      tape.sets.push_back({call_.bindings[i].parameters, std::string(call_.bindings[i].prefix),
                           std::make_shared<const ParameterState>(*bound_.sets[i].state)});
    }
    for (const InlineInput& input : call_.inputs) {
      const auto& [name, tensor, overrides] = input;
      tape.inputs.push_back(
          {{std::string(name), tensor.type, tensor.buffer},
           overrides,
           std::string(DecidesShape(*call_.graph, input) ? DecidingBytes(input) : "")});
    }
    for (const Slot slot : plan_.residuals) tape.residuals.push_back(TakeBuffer(slot));
    return std::make_shared<const Tape>(std::move(tape));
  }

  void StageUpdates() {
    std::map<int, ParameterState> states;  // By binding.
    for (int i = 0; i < Count(plan_.updates); ++i) {
      const int binding = bound_.update_bindings[i];
      ParameterState& state =
          states.try_emplace(binding, *bound_.sets[binding].state).first->second;
      state.buffers[plan_.updates[i].position] = TakeBuffer(plan_.updates[i].slot);
    }
    for (auto& [binding, state] : states) {
      transaction_.Stage(*call_.bindings[binding].parameters, std::move(state));
    }
  }

  Engine& engine_;
  const BoundCall& bound_;
  const Call& call_;
  const CallPlan& plan_;
  Transaction& transaction_;
  ReplyBudget budget_;
  absl::InlinedVector<Residence, 32> residences_;
  int64_t seed_ = 0;
  std::vector<Result> results_;
};

}  // namespace

absl::StatusOr<CallResult> Compute(Engine& engine, const Call& call, Transaction& transaction) {
  CallStats& stats = transaction.stats();
  std::optional<Call> completed = WithModelUpdates(call);
  if (call.records_tape && call.tape == nullptr) {
    GW_ASSIGN_OR_RETURN(completed,
                        WithInputsUploaded(engine.device(), completed.value_or(call), stats));
  }
  GW_ASSIGN_OR_RETURN(const BoundCall bound,
                      BoundCall::Create(completed ? *completed : call, transaction));
  GW_ASSIGN_OR_RETURN(const std::shared_ptr<const CallPlan> plan,
                      engine.call_plans().Get(bound.Key().bytes(), stats,
                                              [&] { return PlanCall(engine, bound, stats); }));
  return CallRun(engine, bound, *plan, transaction).Run();
}

}  // namespace gradwire

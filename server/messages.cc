#include "server/messages.h"

#include <chrono>
#include <utility>

#include "core/base/status.h"
#include "core/engine/errors.h"

namespace gradwire::server {
namespace {

absl::StatusOr<GraphRef> DecodeProgram(const v1::Computation& computation, CallContext& context) {
  if (computation.has_graph()) return context.Find<GraphRef>(computation.graph());
  if (computation.has_text()) return context.engine().Parse(computation.text(), context.stats());
  return InvalidRequest("the computation needs a graph, a text or a tape");
}

absl::StatusOr<Call> DecodeTape(const v1::Computation& computation, CallContext& context) {
  if (!computation.parameters().empty() || !computation.inputs().empty() ||
      !computation.constants().empty() || computation.has_seed() || computation.deterministic() ||
      computation.allow_tf32()) {
    return InvalidRequest("a tape has its own bindings, constants and seed, so give nothing else");
  }
  GW_ASSIGN_OR_RETURN(const TapeRef tape, context.Find<TapeRef>(computation.tape()));
  Call call = CallOf(tape);
  call.checks_finite = computation.check_finite();
  return call;
}

void EncodeSettings(const Settings& settings, Numbers& encoded) {
  encoded.insert(settings.begin(), settings.end());
}

}  // namespace

absl::StatusOr<Call> DecodeComputation(const v1::Computation& computation, CallContext& context) {
  if (computation.has_tape()) return DecodeTape(computation, context);
  Call call = {.arithmetic = {.deterministic = computation.deterministic(),
                              .allows_tf32 = computation.allow_tf32()},
               .checks_finite = computation.check_finite()};
  if (computation.has_seed()) call.seed = computation.seed();
  GW_ASSIGN_OR_RETURN(call.graph, DecodeProgram(computation, context));
  call.bindings.reserve(computation.parameters_size());
  for (const v1::ParameterBinding& binding : computation.parameters()) {
    GW_ASSIGN_OR_RETURN(ParametersRef parameters,
                        context.Find<ParametersRef>(binding.parameters()));
    call.bindings.push_back({std::move(parameters), binding.prefix()});
  }
  call.inputs.reserve(computation.inputs_size());
  for (const v1::Input& input : computation.inputs()) {
    GW_ASSIGN_OR_RETURN(TensorView tensor, context.decoder().Decode(input.tensor(), input.name()));
    call.inputs.push_back({input.name(), std::move(tensor), input.overrides()});
  }
  for (const auto& [name, constant] : computation.constants()) {
    GW_ASSIGN_OR_RETURN(call.constants[name], DecodeConstant(name, constant));
  }
  return call;
}

absl::StatusOr<Constant> DecodeConstant(const std::string& name, const v1::Constant& constant) {
  if (constant.has_bool_value()) return Constant(constant.bool_value());
  if (constant.has_int_value()) return Constant(constant.int_value());
  if (constant.has_float_value()) return Constant(constant.float_value());
  return InvalidRequest("the constant ", Quote(name), " has no value");
}

absl::StatusOr<Destination> DecodeDestination(v1::Destination destination, Destination if_unset) {
  switch (destination) {
    case v1::DESTINATION_UNSPECIFIED: return if_unset;
    case v1::DESTINATION_INLINE: return Destination::kFetch;
    case v1::DESTINATION_KEEP: return Destination::kKeep;
    case v1::DESTINATION_DROP: return Destination::kDrop;
    default: return InvalidRequest("unknown destination ", static_cast<int>(destination));
  }
}

absl::StatusOr<std::vector<OutputRequest>> DecodeOutputs(
    const google::protobuf::RepeatedPtrField<v1::Output>& outputs) {
  std::vector<OutputRequest> requests;
  requests.reserve(outputs.size());
  for (const v1::Output& output : outputs) {
    GW_ASSIGN_OR_RETURN(const Destination destination,
                        DecodeDestination(output.destination(), Destination::kFetch));
    requests.push_back({output.name(), destination});
  }
  return requests;
}

absl::StatusOr<AnySet> FindSet(absl::string_view handle, const CallContext& context) {
  GW_ASSIGN_OR_RETURN(const Object object, context.FindAny(handle));
  if (const auto* parameters = std::get_if<ParametersRef>(&object)) return *parameters;
  if (const auto* gradients = std::get_if<GradientsRef>(&object)) return *gradients;
  return Failure(Reason::kWrongHandleKind, "expected a handle of parameters or of gradients, but ",
                 Quote(handle), " is of kind ", kKindNames[object.index()]);
}

absl::Status ReleaseObjects(const Strings& handles, CallContext& context) {
  for (const std::string& handle : handles) {
    GW_RETURN_IF_ERROR(HandleTable::CheckIsNotLease(handle));
    context.Release(handle);
  }
  return absl::OkStatus();
}

absl::Status EncodeDelivered(Delivered delivered, const TensorEncoder& encoder,
                             v1::Outputs& outputs, CallContext& context) {
  encoder.Encode(std::move(delivered.fetched), *outputs.mutable_tensors());
  if (delivered.kept.empty()) return absl::OkStatus();
  GW_ASSIGN_OR_RETURN(ParametersRef kept, AdoptFrozen(std::move(delivered.kept)));
  GW_ASSIGN_OR_RETURN(*outputs.mutable_kept(), context.Keep(std::move(kept)));
  return absl::OkStatus();
}

void Encode(Clock::duration duration, google::protobuf::Duration& encoded) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(duration);
  encoded.set_seconds(seconds.count());
  encoded.set_nanos(static_cast<int32_t>(std::chrono::nanoseconds(duration - seconds).count()));
}

void Encode(const CallStats& stats, const std::string& device, v1::CallStats& encoded) {
  encoded.set_launches(stats.launches);
  encoded.set_transfers(stats.transfers);
  encoded.set_host_waits(stats.host_waits);
  encoded.set_moved_bytes(stats.moved_bytes);
  encoded.set_queue_seconds(stats.queue_seconds);
  encoded.set_compile_seconds(stats.compile_seconds);
  encoded.set_compute_seconds(stats.compute_seconds);
  encoded.set_device(device);
}

void Encode(const Contributions& contributions, v1::Contributions& encoded) {
  if (contributions.weight) encoded.set_weight(*contributions.weight);
  encoded.set_count(contributions.count);
  if (contributions.count == 0) return;
  encoded.set_oldest_version(contributions.oldest_version);
  encoded.set_newest_version(contributions.newest_version);
}

void Encode(const ParsedGraph& graph, v1::GraphInfo& encoded) {
  for (const std::string& variable : graph.program->variables()) encoded.add_variables(variable);
  for (const std::string& input : graph.program->model().inputs) encoded.add_inputs(input);
  encoded.set_default_output(graph.default_output);
}

void Encode(const Schema& schema, const ParameterState& state, v1::ParametersInfo& encoded) {
  for (int i = 0; i < schema.size(); ++i) {
    const auto& [name, type] = schema[i];
    v1::ParameterInfo& tensor = *encoded.add_tensors();
    tensor.set_name(name);
    tensor.set_dtype(EncodeDType(type.dtype));
    tensor.mutable_shape()->Add(type.shape.begin(), type.shape.end());
    tensor.set_trainable(state.trainable[i]);
  }
  encoded.set_version(state.version);
}

void Encode(const RuleDefinition& rule, v1::OptimizerRule& encoded) {
  if (rule.name.empty()) {
    encoded.mutable_custom()->set_text(rule.text);
    encoded.mutable_custom()->mutable_state()->Add(rule.state.begin(), rule.state.end());
  } else {
    encoded.set_name(rule.name);
  }
  EncodeSettings(rule.settings, *encoded.mutable_settings());
  for (const auto& [names, settings] : rule.groups) {
    v1::ParameterGroup& group = *encoded.add_groups();
    group.mutable_names()->Add(names.begin(), names.end());
    EncodeSettings(settings, *group.mutable_settings());
  }
}

}  // namespace gradwire::server

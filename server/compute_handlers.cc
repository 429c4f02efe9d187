#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "core/base/status.h"
#include "core/engine/compute.h"
#include "core/engine/errors.h"
#include "core/engine/fetch.h"
#include "server/compute_requests.h"
#include "server/handlers.h"
#include "server/messages.h"

namespace gradwire::server {
namespace {

// A set's float tensors that aren't absent, whole.
absl::StatusOr<std::vector<Tangent>> FindFloats(const std::string& handle, CallContext& context) {
  GW_ASSIGN_OR_RETURN(const AnySet found, FindSet(handle, context));
  const SetSnapshot set = SetSnapshot::Of(found);
  GW_ASSIGN_OR_RETURN(const std::vector<int> positions, set.schema->SelectFloats({}));
  GW_ASSIGN_OR_RETURN(
      auto exported, Export(context.engine(), set, positions, SparseForm::kWhole, context.stats()));
  std::vector<Tangent> tensors;
  for (auto& [name, type, entry] : exported) {
    if (entry.is_present())
      tensors.push_back({std::move(name), {.type = type, .buffer = entry.values}});
  }
  return tensors;
}

absl::StatusOr<Direction> DecodeDirection(const v1::Direction& direction, CallContext& context) {
  constexpr size_t kMaxTangents = 1'000'000;
  Direction decoded = {.is_batch = direction.batched()};
  for (const v1::NamedTensor& named : direction.tensors()) {
    if (named.has_rows())
      return InvalidRequest("the tangent of ", Quote(named.name()), " has rows");
    GW_ASSIGN_OR_RETURN(TensorView tensor, context.decoder().Decode(named.tensor(), named.name()));
    decoded.tangents.push_back({named.name(), std::move(tensor)});
  }
  for (const v1::TangentSet& set : direction.sets()) {
    if (!set.prefix().empty()) GW_RETURN_IF_ERROR(CheckName(set.prefix()));
    GW_ASSIGN_OR_RETURN(std::vector<Tangent> tangents, FindFloats(set.set(), context));
    for (Tangent& tangent : tangents) {
      if (!set.prefix().empty()) tangent.name = absl::StrCat(set.prefix(), ".", tangent.name);
      decoded.tangents.push_back(std::move(tangent));
    }
    if (decoded.tangents.size() > kMaxTangents) {
      return Failure(Reason::kLimitExceeded, "a call may have at most ", kMaxTangents, " tangents");
    }
  }
  return decoded;
}

absl::StatusOr<TensorView> FindCotangent(const std::string& handle, absl::string_view output,
                                         CallContext& context) {
  GW_ASSIGN_OR_RETURN(const std::vector<Tangent> tensors, FindFloats(handle, context));
  for (const Tangent& each : tensors) {
    if (tensors.size() == 1 || each.name == output) return each.tensor;
  }
  return InvalidRequest("the cotangent's set must hold a float tensor named ", Quote(output),
                        ", or only one, but it has ", tensors.size());
}

PerExample DecodePerExample(const v1::PerExample& request) {
  PerExample decoded = {.inputs = DecodeNames(request.inputs()), .noise_std = request.noise_std()};
  if (request.has_clip_norm()) decoded.clip_norm = request.clip_norm();
  return decoded;
}

const std::string& DefaultOutput(const Call& call) {
  return call.tape != nullptr ? call.tape->variables.front() : call.graph->default_output;
}

// The fields that evaluating and differentiating share.
template <typename Request>
absl::StatusOr<Call> DecodeForwardPass(const Request& request, CallContext& context) {
  GW_ASSIGN_OR_RETURN(Call call, DecodeComputation(request.computation(), context));
  GW_ASSIGN_OR_RETURN(call.outputs, DecodeOutputs(request.outputs()));
  for (const v1::Update& update : request.updates()) {
    GW_ASSIGN_OR_RETURN(ParametersRef parameters, context.Find<ParametersRef>(update.parameters()));
    call.updates.push_back({std::move(parameters), update.name(), update.output()});
  }
  if (request.has_direction()) {
    GW_ASSIGN_OR_RETURN(call.direction, DecodeDirection(request.direction(), context));
  }
  return call;
}

absl::StatusOr<GradientTarget> DecodeTarget(const v1::GradientTarget& target,
                                            CallContext& context) {
  GradientTarget decoded = {.names = DecodeNames(target.names())};
  GW_ASSIGN_OR_RETURN(decoded.parameters, context.Find<ParametersRef>(target.parameters()));
  if (!target.into().empty()) {
    GW_ASSIGN_OR_RETURN(decoded.into, context.Find<GradientsRef>(target.into()));
  }
  if (target.has_weight()) decoded.weight = target.weight();
  if (target.has_weight_output()) decoded.weight = absl::string_view(target.weight_output());
  GW_ASSIGN_OR_RETURN(decoded.destination,
                      DecodeDestination(target.destination(), Destination::kKeep));
  return decoded;
}

absl::StatusOr<BackwardPass> DecodeBackwardPass(const v1::ComputeGradientRequest& request,
                                                const Call& call, CallContext& context) {
  BackwardPass backward = {.output =
                               request.output().empty() ? DefaultOutput(call) : request.output()};
  if (request.has_cotangent()) {
    GW_ASSIGN_OR_RETURN(backward.cotangent,
                        context.decoder().Decode(request.cotangent(), "cotangent"));
  } else if (request.has_cotangent_set()) {
    GW_ASSIGN_OR_RETURN(backward.cotangent,
                        FindCotangent(request.cotangent_set(), backward.output, context));
  }
  if (request.has_per_example()) backward.per_example = DecodePerExample(request.per_example());
  for (const v1::GradientTarget& target : request.targets()) {
    GW_ASSIGN_OR_RETURN(backward.targets.emplace_back(), DecodeTarget(target, context));
  }
  GW_ASSIGN_OR_RETURN(backward.inputs, DecodeOutputs(request.input_gradients()));
  return backward;
}

template <typename Reply>
absl::Status EncodeForwardPass(CallResult& result, const TensorEncoder& encoder, Reply& reply,
                               CallContext& context) {
  reply.mutable_versions()->Add(result.versions.begin(), result.versions.end());
  if (result.seed) reply.set_seed(*result.seed);
  return EncodeDelivered(std::move(result.outputs), encoder, *reply.mutable_outputs(), context);
}

absl::Status EncodeTarget(TargetResult target, const std::string& into,
                          const TensorEncoder& encoder, v1::GradientResult& encoded,
                          CallContext& context) {
  Encode(target.contributions, *encoded.mutable_contributions());
  encoder.Encode(std::move(target.fetched), *encoded.mutable_tensors());
  if (!into.empty()) {
    encoded.set_gradients(into);
  } else if (target.gradients != nullptr) {
    GW_ASSIGN_OR_RETURN(*encoded.mutable_gradients(), context.Keep(std::move(target.gradients)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Call> DecodeCall(const v1::EvaluateRequest& request, CallContext& context) {
  GW_ASSIGN_OR_RETURN(Call call, DecodeForwardPass(request, context));
  if (call.outputs.empty()) call.outputs.push_back({.name = DefaultOutput(call)});
  call.records_tape = request.record_tape();
  return call;
}

absl::StatusOr<Call> DecodeCall(const v1::ComputeGradientRequest& request, CallContext& context) {
  GW_ASSIGN_OR_RETURN(Call call, DecodeForwardPass(request, context));
  GW_ASSIGN_OR_RETURN(call.backward, DecodeBackwardPass(request, call, context));
  const absl::string_view loss = call.backward->output;
  if (call.tape == nullptr &&
      absl::c_none_of(call.outputs, [&](const OutputRequest& each) { return each.name == loss; })) {
    call.outputs.insert(call.outputs.begin(), {.name = loss});
  }
  return call;
}

absl::Status Handle(const v1::CreateGraphRequest& request, v1::CreateGraphResponse& reply,
                    CallContext& context) {
  if (!request.has_text()) return InvalidRequest("the graph needs a text");
  GW_ASSIGN_OR_RETURN(const GraphRef graph,
                      context.engine().Parse(request.text(), context.stats()));
  GW_ASSIGN_OR_RETURN(*reply.mutable_graph(), context.Keep(graph));
  Encode(*graph, *reply.mutable_info());
  return absl::OkStatus();
}

absl::Status Handle(const v1::EvaluateRequest& request, v1::EvaluateResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const TensorEncoder encoder, TensorEncoder::Create(request.format()));
  GW_ASSIGN_OR_RETURN(Call call, DecodeCall(request, context));
  call.budget = encoder.budget();

  GW_ASSIGN_OR_RETURN(CallResult result, Compute(context.engine(), call, context.transaction()));
  GW_RETURN_IF_ERROR(EncodeForwardPass(result, encoder, reply, context));
  if (result.tape != nullptr) {
    GW_ASSIGN_OR_RETURN(*reply.mutable_tape(), context.Keep(std::move(result.tape)));
  }
  if (!call.direction) return absl::OkStatus();
  return EncodeDelivered(std::move(result.output_tangents), encoder, *reply.mutable_tangents(),
                         context);
}

absl::Status Handle(const v1::ComputeGradientRequest& request, v1::ComputeGradientResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const TensorEncoder encoder, TensorEncoder::Create(request.format()));
  GW_ASSIGN_OR_RETURN(Call call, DecodeCall(request, context));
  call.budget = encoder.budget();

  GW_ASSIGN_OR_RETURN(CallResult result, Compute(context.engine(), call, context.transaction()));
  GW_RETURN_IF_ERROR(EncodeForwardPass(result, encoder, reply, context));
  for (int i = 0; i < request.targets_size(); ++i) {
    GW_RETURN_IF_ERROR(EncodeTarget(std::move(result.targets[i]), request.targets(i).into(),
                                    encoder, *reply.add_results(), context));
  }
  if (result.example_norms)
    encoder.Encode(*std::move(result.example_norms), *reply.mutable_example_norms());
  if (request.input_gradients().empty()) return absl::OkStatus();
  return EncodeDelivered(std::move(result.input_gradients), encoder,
                         *reply.mutable_input_gradients(), context);
}

}  // namespace gradwire::server

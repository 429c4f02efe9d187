#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "core/base/status.h"
#include "core/engine/compute.h"
#include "core/engine/errors.h"
#include "server/handlers.h"
#include "server/messages.h"

namespace gradwire::server {
namespace {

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

// The fields that evaluating and differentiating share.
template <typename Request>
absl::StatusOr<Call> DecodeCall(const Request& request, const TensorEncoder& encoder,
                                CallContext& context) {
  GW_ASSIGN_OR_RETURN(Call call, DecodeComputation(request.computation(), context));
  GW_ASSIGN_OR_RETURN(call.outputs, DecodeOutputs(request.outputs()));
  for (const v1::Update& update : request.updates()) {
    GW_ASSIGN_OR_RETURN(ParametersRef parameters, context.Find<ParametersRef>(update.parameters()));
    call.updates.push_back({std::move(parameters), update.name(), update.output()});
  }
  call.budget = encoder.budget();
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
                                                const ParsedGraph& graph, CallContext& context) {
  BackwardPass backward = {.output =
                               request.output().empty() ? graph.default_output : request.output()};
  if (request.has_cotangent()) {
    GW_ASSIGN_OR_RETURN(backward.cotangent,
                        context.decoder().Decode(request.cotangent(), "cotangent"));
  }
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
  GW_ASSIGN_OR_RETURN(Call call, DecodeCall(request, encoder, context));
  if (call.outputs.empty()) call.outputs.push_back({.name = call.graph->default_output});

  GW_ASSIGN_OR_RETURN(CallResult result, Compute(context.engine(), call, context.transaction()));
  return EncodeForwardPass(result, encoder, reply, context);
}

absl::Status Handle(const v1::ComputeGradientRequest& request, v1::ComputeGradientResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const TensorEncoder encoder, TensorEncoder::Create(request.format()));
  GW_ASSIGN_OR_RETURN(Call call, DecodeCall(request, encoder, context));
  GW_ASSIGN_OR_RETURN(call.backward, DecodeBackwardPass(request, *call.graph, context));
  const absl::string_view loss = call.backward->output;
  if (absl::c_none_of(call.outputs, [&](const OutputRequest& each) { return each.name == loss; })) {
    call.outputs.insert(call.outputs.begin(), {.name = loss});
  }

  GW_ASSIGN_OR_RETURN(CallResult result, Compute(context.engine(), call, context.transaction()));
  GW_RETURN_IF_ERROR(EncodeForwardPass(result, encoder, reply, context));
  for (int i = 0; i < request.targets_size(); ++i) {
    GW_RETURN_IF_ERROR(EncodeTarget(std::move(result.targets[i]), request.targets(i).into(),
                                    encoder, *reply.add_results(), context));
  }
  if (request.input_gradients().empty()) return absl::OkStatus();
  return EncodeDelivered(std::move(result.input_gradients), encoder,
                         *reply.mutable_input_gradients(), context);
}

}  // namespace gradwire::server

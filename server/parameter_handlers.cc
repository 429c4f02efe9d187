#include <utility>
#include <vector>

#include "core/base/status.h"
#include "core/engine/compute.h"
#include "core/engine/errors.h"
#include "core/engine/fetch.h"
#include "server/handlers.h"
#include "server/messages.h"

namespace gradwire::server {
namespace {

absl::StatusOr<ParametersRef> Upload(const v1::CreateParametersRequest& request,
                                     CallContext& context) {
  std::vector<NamedView> tensors;
  tensors.reserve(request.tensors_size());
  for (const v1::NamedTensor& named : request.tensors()) {
    if (named.has_rows()) {
      return InvalidRequest(Quote(named.name()), " has rows, but only a gradient can be sparse");
    }
    GW_ASSIGN_OR_RETURN(TensorView tensor, context.decoder().Decode(named.tensor(), named.name()));
    tensors.push_back({named.name(), std::move(tensor)});
  }
  return UploadParameters(context.engine().device(), tensors, DecodeNames(request.frozen()),
                          context.stats());
}

absl::StatusOr<ParametersRef> Initialize(const v1::CreateParametersRequest& request,
                                         v1::CreateParametersResponse& reply,
                                         CallContext& context) {
  if (!request.tensors().empty()) {
    return InvalidRequest("give either tensors or an initializer, not both");
  }
  GW_ASSIGN_OR_RETURN(Call call, DecodeComputation(request.initializer().computation(), context));
  Names names = DecodeNames(request.initializer().outputs());
  const std::vector<std::string>& variables = call.graph->program->variables();
  if (names.empty()) names.assign(variables.begin(), variables.end());
  for (const absl::string_view name : names) call.outputs.push_back({name, Destination::kKeep});

  GW_ASSIGN_OR_RETURN(CallResult result, Compute(context.engine(), call, context.transaction()));
  if (result.seed) reply.set_seed(*result.seed);
  return AdoptParameters(std::move(result.outputs.kept), DecodeNames(request.frozen()));
}

}  // namespace

absl::Status Handle(const v1::CreateParametersRequest& request, v1::CreateParametersResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const ParametersRef parameters, request.has_initializer()
                                                          ? Initialize(request, reply, context)
                                                          : Upload(request, context));
  GW_ASSIGN_OR_RETURN(*reply.mutable_parameters(), context.Keep(parameters));
  Encode(*parameters->schema(), *parameters->Snapshot(), *reply.mutable_info());
  return absl::OkStatus();
}

absl::Status Handle(const v1::CloneParametersRequest& request, v1::CloneParametersResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const auto original, context.Find<ParametersRef>(request.parameters()));
  GW_ASSIGN_OR_RETURN(const ParametersRef clone, Clone(*original->schema(), *original->Snapshot()));
  GW_ASSIGN_OR_RETURN(*reply.mutable_parameters(), context.Keep(clone));
  Encode(*clone->schema(), *clone->Snapshot(), *reply.mutable_info());
  return absl::OkStatus();
}

absl::Status Handle(const v1::ReadParametersRequest& request, v1::ReadParametersResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const auto parameters, context.Find<ParametersRef>(request.parameters()));
  GW_ASSIGN_OR_RETURN(const TensorEncoder encoder, TensorEncoder::Create(request.format()));
  const SetSnapshot set = SetSnapshot::Of(parameters);
  GW_ASSIGN_OR_RETURN(auto tensors, Fetch(context.engine(), set, DecodeNames(request.names()),
                                          SparseForm::kWhole, encoder.budget(), context.stats()));
  encoder.Encode(std::move(tensors), *reply.mutable_tensors());
  reply.set_version(set.parameters->version);
  return absl::OkStatus();
}

absl::Status Handle(const v1::SetTrainableRequest& request, v1::SetTrainableResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const auto parameters, context.Find<ParametersRef>(request.parameters()));
  GW_ASSIGN_OR_RETURN(const ParameterState state,
                      SetTrainable(parameters, DecodeNames(request.names()), request.trainable(),
                                   context.transaction()));
  Encode(*parameters->schema(), state, *reply.mutable_info());
  return absl::OkStatus();
}

}  // namespace gradwire::server

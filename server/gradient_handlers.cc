#include <optional>
#include <utility>

#include "core/base/status.h"
#include "core/engine/accumulate.h"
#include "core/engine/errors.h"
#include "core/engine/fetch.h"
#include "server/handlers.h"
#include "server/messages.h"

namespace gradwire::server {
namespace {

absl::Status DecodeEntry(const v1::NamedTensor& named, ForeignGradient& gradient,
                         TensorDecoder& decoder) {
  if (!named.has_tensor()) {
    if (named.has_rows()) return InvalidRequest(Quote(named.name()), " has rows, but no tensor");
    gradient.absent.emplace_back(named.name());
    return absl::OkStatus();
  }
  ForeignGradient::Tensor& tensor = gradient.tensors.emplace_back();
  tensor.name = named.name();
  GW_ASSIGN_OR_RETURN(tensor.values, decoder.Decode(named.tensor(), named.name()));
  if (named.has_rows()) {
    GW_ASSIGN_OR_RETURN(tensor.rows, decoder.Decode(named.rows(), named.name() + " (rows)"));
  }
  return absl::OkStatus();
}

absl::StatusOr<ForeignGradient> DecodeGradient(const v1::AddGradientsRequest& request,
                                               CallContext& context) {
  ForeignGradient gradient;
  if (!request.into().empty()) {
    GW_ASSIGN_OR_RETURN(gradient.into, context.Find<GradientsRef>(request.into()));
  }
  if (!request.parameters().empty() || request.into().empty()) {
    GW_ASSIGN_OR_RETURN(gradient.parameters, context.Find<ParametersRef>(request.parameters()));
  }
  if (!request.kept().empty()) {
    GW_ASSIGN_OR_RETURN(gradient.kept, context.Find<ParametersRef>(request.kept()));
  }
  for (const v1::NamedTensor& named : request.tensors()) {
    GW_RETURN_IF_ERROR(DecodeEntry(named, gradient, context.decoder()));
  }
  if (request.has_weight()) gradient.weight = request.weight();
  if (request.has_version()) gradient.version = request.version();
  return gradient;
}

}  // namespace

absl::Status Handle(const v1::CreateAccumulatorRequest& request,
                    v1::CreateAccumulatorResponse& reply, CallContext& context) {
  GW_ASSIGN_OR_RETURN(const auto parameters, context.Find<ParametersRef>(request.parameters()));
  std::optional<int64_t> max_staleness;
  if (request.has_max_staleness()) max_staleness = request.max_staleness();
  GW_ASSIGN_OR_RETURN(const GradientsRef accumulator, NewAccumulator(parameters, max_staleness));
  GW_ASSIGN_OR_RETURN(*reply.mutable_gradients(), context.Keep(accumulator));
  return absl::OkStatus();
}

absl::Status Handle(const v1::AddGradientsRequest& request, v1::AddGradientsResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const ForeignGradient gradient, DecodeGradient(request, context));
  GW_ASSIGN_OR_RETURN(const Added added,
                      AddGradient(context.engine(), gradient, context.transaction()));
  Encode(added.contributions, *reply.mutable_contributions());
  GW_ASSIGN_OR_RETURN(*reply.mutable_gradients(),
                      gradient.into != nullptr ? request.into() : context.Keep(added.gradients));
  return absl::OkStatus();
}

absl::Status Handle(const v1::ReadGradientsRequest& request, v1::ReadGradientsResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const auto gradients, context.Find<GradientsRef>(request.gradients()));
  GW_ASSIGN_OR_RETURN(const TensorEncoder encoder, TensorEncoder::Create(request.format()));
  const SetSnapshot set = SetSnapshot::Of(gradients);
  const SparseForm form = request.sparse() ? SparseForm::kRows : SparseForm::kWhole;
  GW_ASSIGN_OR_RETURN(auto tensors, Fetch(context.engine(), set, DecodeNames(request.names()), form,
                                          encoder.budget(), context.stats()));
  encoder.Encode(std::move(tensors), *reply.mutable_tensors());
  Encode(set.gradients->contributions, *reply.mutable_contributions());
  return absl::OkStatus();
}

absl::Status Handle(const v1::ClearGradientsRequest& request, v1::ClearGradientsResponse& /*reply*/,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const auto gradients, context.Find<GradientsRef>(request.gradients()));
  Clear(gradients, context.transaction());
  return absl::OkStatus();
}

}  // namespace gradwire::server

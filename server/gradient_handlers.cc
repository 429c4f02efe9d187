#include <utility>
#include <vector>

#include "core/base/status.h"
#include "core/engine/algebra.h"
#include "core/engine/errors.h"
#include "core/engine/fetch.h"
#include "core/engine/optimizer.h"
#include "server/handlers.h"
#include "server/messages.h"

namespace gradwire::server {
namespace {

absl::StatusOr<Combined> Combine(const v1::CombineGradientsRequest& request,
                                 const CombineOptions& options, CallContext& context) {
  if (request.has_mean()) {
    GW_ASSIGN_OR_RETURN(const auto gradients, context.Find<GradientsRef>(request.mean()));
    return Mean(context.engine(), gradients, options, context.transaction());
  }
  if (!request.has_sum()) return InvalidRequest("combining needs an operation: sum or mean");
  std::vector<Term> terms;
  for (const v1::Term& term : request.sum().terms()) {
    GW_ASSIGN_OR_RETURN(auto gradients, context.Find<GradientsRef>(term.gradients()));
    terms.push_back({std::move(gradients), term.has_factor() ? term.factor() : 1});
  }
  return Sum(context.engine(), terms, options, context.transaction());
}

}  // namespace

absl::Status Handle(const v1::CreateAccumulatorRequest& request,
                    v1::CreateAccumulatorResponse& reply, CallContext& context) {
  GW_ASSIGN_OR_RETURN(const auto parameters, context.Find<ParametersRef>(request.parameters()));
  GW_ASSIGN_OR_RETURN(*reply.mutable_gradients(), context.Keep(NewAccumulator(*parameters)));
  return absl::OkStatus();
}

absl::Status Handle(const v1::ReadGradientsRequest& request, v1::ReadGradientsResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const auto gradients, context.Find<GradientsRef>(request.gradients()));
  GW_ASSIGN_OR_RETURN(const TensorEncoder encoder, TensorEncoder::Create(request.format()));
  const auto state = gradients->Snapshot();
  GW_ASSIGN_OR_RETURN(auto tensors,
                      Fetch(context.engine().device(), *gradients->schema(), *state,
                            DecodeNames(request.names()), encoder.budget(), context.stats()));
  encoder.Encode(std::move(tensors), *reply.mutable_tensors());
  Encode(state->contributions, *reply.mutable_contributions());
  return absl::OkStatus();
}

absl::Status Handle(const v1::CombineGradientsRequest& request, v1::CombineGradientsResponse& reply,
                    CallContext& context) {
  CombineOptions options;
  if (request.has_weight()) options.weight = request.weight();
  if (!request.into().empty()) {
    GW_ASSIGN_OR_RETURN(options.into, context.Find<GradientsRef>(request.into()));
  }
  GW_ASSIGN_OR_RETURN(const Combined combined, Combine(request, options, context));
  Encode(combined.contributions, *reply.mutable_contributions());
  GW_ASSIGN_OR_RETURN(*reply.mutable_gradients(),
                      options.into != nullptr ? request.into() : context.Keep(combined.gradients));
  return absl::OkStatus();
}

absl::Status Handle(const v1::ClearGradientsRequest& request, v1::ClearGradientsResponse& /*reply*/,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const auto gradients, context.Find<GradientsRef>(request.gradients()));
  Clear(gradients, context.transaction());
  return absl::OkStatus();
}

absl::Status Handle(const v1::CreateOptimizerRequest& request, v1::CreateOptimizerResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const auto parameters, context.Find<ParametersRef>(request.parameters()));
  GW_ASSIGN_OR_RETURN(const UpdateRule rule, DecodeRule(request.rule()));
  GW_ASSIGN_OR_RETURN(const OptimizerRef optimizer, Optimizer::Create(parameters, rule));
  GW_ASSIGN_OR_RETURN(*reply.mutable_optimizer(), context.Keep(optimizer));
  return absl::OkStatus();
}

absl::Status Handle(const v1::StepOptimizerRequest& request, v1::StepOptimizerResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const auto optimizer, context.Find<OptimizerRef>(request.optimizer()));
  GW_ASSIGN_OR_RETURN(const auto gradients, context.Find<GradientsRef>(request.gradients()));
  StepOptions options = {.average = request.average(), .clear = request.clear()};
  if (request.has_learning_rate()) options.learning_rate = request.learning_rate();
  GW_ASSIGN_OR_RETURN(const Stepped stepped, StepOptimizer(context.engine(), optimizer, gradients,
                                                           options, context.transaction()));
  reply.set_version(stepped.version);
  Encode(stepped.applied, *reply.mutable_contributions());
  return absl::OkStatus();
}

}  // namespace gradwire::server

#include <chrono>
#include <utility>

#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/engine/optimizer.h"
#include "core/engine/optimizer_step.h"
#include "server/handlers.h"
#include "server/messages.h"

namespace gradwire::server {
namespace {

Settings DecodeNumbers(const Numbers& numbers) { return {numbers.begin(), numbers.end()}; }

absl::StatusOr<RuleDefinition> DecodeRule(const v1::OptimizerRule& rule) {
  if (rule.name().empty() && !rule.has_custom()) {
    return InvalidRequest("the optimizer needs a rule: a built-in one's name, or a custom one");
  }
  RuleDefinition definition = {
      .name = rule.name(),
      .text = rule.custom().text(),
      .state = {rule.custom().state().begin(), rule.custom().state().end()},
      .settings = DecodeNumbers(rule.settings())};
  for (const v1::ParameterGroup& group : rule.groups()) {
    definition.groups.push_back(
        {{group.names().begin(), group.names().end()}, DecodeNumbers(group.settings())});
  }
  return definition;
}

absl::StatusOr<NonFinite> DecodeNonFinite(v1::NonFinite non_finite) {
  switch (non_finite) {
    case v1::NON_FINITE_UNSPECIFIED:
    case v1::NON_FINITE_APPLY: return NonFinite::kApply;
    case v1::NON_FINITE_REFUSE: return NonFinite::kRefuse;
    case v1::NON_FINITE_SKIP: return NonFinite::kSkip;
    default: return InvalidRequest("unknown non_finite ", static_cast<int>(non_finite));
  }
}

absl::StatusOr<StepOptions> DecodeStep(const v1::StepOptimizerRequest& request,
                                       const CallContext& context) {
  StepOptions options = {.wait = {.min_weight = request.min_weight(),
                                  .check_wanted = [&context] { return context.CheckWanted(); }},
                         .average = request.average(),
                         .settings = {.all = DecodeNumbers(request.settings())},
                         .clear = request.clear()};
  if (request.has_max_wait()) {
    options.wait.max_wait = std::chrono::duration<double>(request.max_wait().seconds()) +
                            std::chrono::nanoseconds(request.max_wait().nanos());
    GW_RETURN_IF_ERROR(CheckFiniteAndNotNegative("max_wait", options.wait.max_wait->count()));
  }
  if (request.has_transform()) {
    const v1::Transform& transform = request.transform();
    if (transform.text().empty()) return InvalidRequest("the transform needs a text");
    options.transform = {transform.text(), DecodeNumbers(transform.numbers()),
                         DecodeNames(transform.outputs())};
  }
  for (const auto& [group, settings] : request.group_settings()) {
    options.settings.by_group[group] = DecodeNumbers(settings.settings());
  }
  GW_ASSIGN_OR_RETURN(options.non_finite, DecodeNonFinite(request.non_finite()));
  return options;
}

}  // namespace

absl::Status Handle(const v1::CreateOptimizerRequest& request, v1::CreateOptimizerResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const auto parameters, context.Find<ParametersRef>(request.parameters()));
  GW_ASSIGN_OR_RETURN(RuleDefinition rule, DecodeRule(request.rule()));
  GW_ASSIGN_OR_RETURN(
      const OptimizerRef optimizer,
      Optimizer::Create(context.engine(), parameters, std::move(rule), context.stats()));
  GW_ASSIGN_OR_RETURN(*reply.mutable_optimizer(), context.Keep(optimizer));
  return absl::OkStatus();
}

absl::Status Handle(const v1::StepOptimizerRequest& request, v1::StepOptimizerResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const auto optimizer, context.Find<OptimizerRef>(request.optimizer()));
  GW_ASSIGN_OR_RETURN(const auto gradients, context.Find<GradientsRef>(request.gradients()));
  GW_ASSIGN_OR_RETURN(const StepOptions options, DecodeStep(request, context));
  GW_ASSIGN_OR_RETURN(const Stepped stepped, StepOptimizer(context.engine(), optimizer, gradients,
                                                           options, context.transaction()));
  reply.set_version(stepped.version);
  reply.set_skipped(stepped.skipped);
  reply.mutable_outputs()->insert(stepped.outputs.begin(), stepped.outputs.end());
  Encode(stepped.applied, *reply.mutable_contributions());
  return absl::OkStatus();
}

absl::Status Handle(const v1::ReadOptimizerStateRequest& request,
                    v1::ReadOptimizerStateResponse& reply, CallContext& context) {
  GW_ASSIGN_OR_RETURN(const auto optimizer, context.Find<OptimizerRef>(request.optimizer()));
  GW_ASSIGN_OR_RETURN(const ParametersRef state,
                      ReadState(context.engine(), optimizer, context.transaction()));
  GW_ASSIGN_OR_RETURN(*reply.mutable_state(), context.Keep(state));
  Encode(*state->schema(), *state->Snapshot(), *reply.mutable_info());
  return absl::OkStatus();
}

absl::Status Handle(const v1::WriteOptimizerStateRequest& request,
                    v1::WriteOptimizerStateResponse& /*reply*/, CallContext& context) {
  GW_ASSIGN_OR_RETURN(const auto optimizer, context.Find<OptimizerRef>(request.optimizer()));
  GW_ASSIGN_OR_RETURN(const auto state, context.Find<ParametersRef>(request.state()));
  return WriteState(context.engine(), optimizer, *state, context.transaction());
}

}  // namespace gradwire::server

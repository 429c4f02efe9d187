#include <utility>

#include "core/base/status.h"
#include "core/engine/algebra.h"
#include "core/engine/errors.h"
#include "core/engine/flat_vector.h"
#include "server/handlers.h"
#include "server/messages.h"

namespace gradwire::server {
namespace {

absl::StatusOr<Operand> DecodeOperand(const v1::Operand& operand, const CallContext& context) {
  Operand decoded = {.name = operand.name()};
  if (operand.has_set()) {
    GW_ASSIGN_OR_RETURN(decoded.value, FindSet(operand.set(), context));
  } else if (operand.has_constant()) {
    GW_ASSIGN_OR_RETURN(decoded.value, DecodeConstant(operand.name(), operand.constant()));
  } else if (operand.has_number()) {
    decoded.value = operand.number();
  } else {
    return InvalidRequest("the operand ", Quote(operand.name()), " has no value");
  }
  return decoded;
}

absl::StatusOr<SetExpression> DecodeExpression(const v1::Expression& expression,
                                               const CallContext& context) {
  if (expression.text().empty()) return InvalidRequest("the expression needs a text");
  if (!v1::Match_IsValid(expression.match()) || !v1::Join_IsValid(expression.join())) {
    return InvalidRequest("the expression has an unknown match or join");
  }
  SetExpression decoded = {.text = expression.text()};
  decoded.alignment.names = DecodeNames(expression.names());
  if (expression.match() == v1::MATCH_NAME) decoded.alignment.match = Match::kName;
  if (expression.join() == v1::JOIN_UNION) decoded.alignment.join = Join::kUnion;
  if (expression.join() == v1::JOIN_INTERSECTION) decoded.alignment.join = Join::kIntersection;
  for (const v1::Operand& operand : expression.operands()) {
    GW_ASSIGN_OR_RETURN(decoded.operands.emplace_back(), DecodeOperand(operand, context));
  }
  return decoded;
}

absl::StatusOr<FlatVector> DecodeVector(const v1::UnflattenRequest& request, CallContext& context) {
  if (request.has_vector()) {
    GW_ASSIGN_OR_RETURN(const TensorView view,
                        context.decoder().Decode(request.vector(), "vector"));
    return FlatVector{view.type, view.bytes};
  }
  if (!request.has_kept()) return InvalidRequest("there is no vector: give `vector` or `kept`");
  GW_ASSIGN_OR_RETURN(const auto kept, context.Find<ParametersRef>(request.kept()));
  const Schema& schema = *kept->schema();
  if (schema.size() == 1) return FlatVector{schema[0].type, kept->Snapshot()->buffers[0]};
  return InvalidRequest("`kept` must hold one tensor, but has ", schema.size());
}

}  // namespace

absl::Status Handle(const v1::CombineRequest& request, v1::CombineResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const auto expression, DecodeExpression(request.expression(), context));
  CombineOptions options;
  if (request.has_weight()) options.weight = request.weight();
  if (!request.into().empty()) {
    GW_ASSIGN_OR_RETURN(options.into, FindSet(request.into(), context));
  }
  GW_ASSIGN_OR_RETURN(const Combined combined,
                      Combine(context.engine(), expression, options, context.transaction()));

  const SetSnapshot& state = combined.state;
  if (state.gradients != nullptr) {
    Encode(state.gradients->contributions, *reply.mutable_contributions());
  } else {
    Encode(*state.schema, *state.parameters, *reply.mutable_parameters());
  }
  const auto keep = [&](const auto& set) { return context.Keep(set); };
  GW_ASSIGN_OR_RETURN(*reply.mutable_set(),
                      options.into ? request.into() : std::visit(keep, combined.set));
  return absl::OkStatus();
}

absl::Status Handle(const v1::MeasureRequest& request, v1::MeasureResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const auto expression, DecodeExpression(request.expression(), context));
  GW_ASSIGN_OR_RETURN(const TensorEncoder encoder, TensorEncoder::Create(request.format()));
  const MeasureOptions options = {.outputs = DecodeNames(request.outputs()),
                                  .per_parameter = request.per_parameter(),
                                  .budget = encoder.budget()};
  GW_ASSIGN_OR_RETURN(Measured measured,
                      Measure(context.engine(), expression, options, context.stats()));
  encoder.Encode(std::move(measured.tensors), *reply.mutable_tensors());
  for (std::string& name : measured.names) reply.add_names(std::move(name));
  return absl::OkStatus();
}

absl::Status Handle(const v1::FlattenRequest& request, v1::FlattenResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const AnySet set, FindSet(request.set(), context));
  GW_ASSIGN_OR_RETURN(const TensorEncoder encoder, TensorEncoder::Create(request.format()));
  GW_ASSIGN_OR_RETURN(const Destination destination,
                      DecodeDestination(request.destination(), Destination::kFetch));
  GW_ASSIGN_OR_RETURN(Delivered vector,
                      Flatten(context.engine(), SetSnapshot::Of(set), DecodeNames(request.names()),
                              destination, encoder.budget(), context.stats()));
  return EncodeDelivered(std::move(vector), encoder, *reply.mutable_outputs(), context);
}

absl::Status Handle(const v1::UnflattenRequest& request, v1::UnflattenResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const auto parameters, context.Find<ParametersRef>(request.parameters()));
  GW_ASSIGN_OR_RETURN(const FlatVector vector, DecodeVector(request, context));
  const Names names = DecodeNames(request.names());
  if (request.overwrite()) {
    GW_ASSIGN_OR_RETURN(
        const int64_t version,
        UnflattenParameters(context.engine(), parameters, names, vector, context.transaction()));
    reply.set_version(version);
    return absl::OkStatus();
  }
  GW_ASSIGN_OR_RETURN(
      const GradientsRef gradients,
      UnflattenGradients(context.engine(), parameters, names, vector, context.stats()));
  reply.set_version(gradients->Snapshot()->contributions.newest_version);
  GW_ASSIGN_OR_RETURN(*reply.mutable_gradients(), context.Keep(gradients));
  return absl::OkStatus();
}

}  // namespace gradwire::server

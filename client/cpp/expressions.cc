#include "client/cpp/expressions.h"

#include <algorithm>
#include <utility>

#include "client/cpp/connection.h"
#include "client/cpp/reference.h"
#include "client/cpp/steps.h"
#include "client/cpp/wire.h"
#include "gradwire/v1/algebra.pb.h"

namespace gradwire::client {
namespace {

static_assert(static_cast<int>(Match::kName) == v1::MATCH_NAME &&
              static_cast<int>(Join::kIntersection) == v1::JOIN_INTERSECTION);

absl::Status EncodeExpression(const Expression& expression, const Matching& matching,
                              v1::Expression& message) {
  message.set_text(expression.text);
  for (const auto& [name, operand] : expression.operands) {
    RETURN_IF_ERROR(operand.value.status());
    v1::Operand& entry = *message.add_operands();
    entry.set_name(name);
    if (const auto* set = std::get_if<Set>(&*operand.value)) {
      entry.set_set(set->id());
    } else {
      entry.set_number(std::get<double>(*operand.value));
    }
  }
  for (const auto& [name, value] : expression.constants) {
    v1::Operand& entry = *message.add_operands();
    entry.set_name(name);
    Encode(value, *entry.mutable_constant());
  }
  message.set_match(static_cast<v1::Match>(matching.match));
  message.set_join(static_cast<v1::Join>(matching.join));
  Encode(matching.names, *message.mutable_names());
  return absl::OkStatus();
}

// Checked ahead, since afterwards the call would have happened. No operand may be a failure.
absl::Status CheckKind(const Expression& expression, const CombineOptions& options,
                       bool gives_gradients) {
  std::vector<Set> deciding;
  for (const auto& [name, operand] : expression.operands) {
    if (const auto* set = std::get_if<Set>(&*operand.value)) deciding.push_back(*set);
  }
  if (deciding.empty()) return InvalidRequest("an expression needs at least one set");
  if (options.into) deciding = {*options.into};
  const auto holds_gradients = [](const Set& set) { return set.holds_gradients(); };
  if (std::any_of(deciding.begin(), deciding.end(), holds_gradients) == gives_gradients) {
    return absl::OkStatus();
  }
  return InvalidRequest(gives_gradients ? "the result is a parameter set: use Combine<Parameters>"
                                        : "the result is a gradient set: use Combine<GradientSet>");
}

}  // namespace

absl::StatusOr<v1::CombineRequest> CombineRequest(const Expression& expression,
                                                  const CombineOptions& options,
                                                  bool gives_gradients) {
  v1::CombineRequest request;
  RETURN_IF_ERROR(EncodeExpression(expression, {options.match, options.join, options.names},
                                   *request.mutable_expression()));
  RETURN_IF_ERROR(CheckKind(expression, options, gives_gradients));
  if (options.into) request.set_into(options.into->id());
  if (options.weight) request.set_weight(*options.weight);
  Encode(Naming{options.name}, *request.mutable_lifetime());
  SetRequestId(options.request_id, request);
  return request;
}

absl::StatusOr<Handle> Combine(Connection& connection, const Expression& expression,
                               const CombineOptions& options, bool gives_gradients) {
  ASSIGN_OR_RETURN(auto request, CombineRequest(expression, options, gives_gradients));
  ASSIGN_OR_RETURN(const auto response, connection.Call<v1::CombineResponse>(std::move(request)));
  if (options.into) return *options.into;
  return Reference::To(connection, response.set(), !options.name.empty());
}

absl::StatusOr<v1::MeasureRequest> MeasureRequest(const Expression& expression,
                                                  const MeasureOptions& options) {
  v1::MeasureRequest request;
  RETURN_IF_ERROR(EncodeExpression(expression, {options.match, options.join, options.names},
                                   *request.mutable_expression()));
  Encode(options.outputs, *request.mutable_outputs());
  request.set_per_parameter(options.per_parameter);
  return request;
}

Measurement TakeMeasurement(v1::MeasureResponse& response) {
  return {.outputs = TakeTensors(*response.mutable_tensors()),
          .names = {response.names().begin(), response.names().end()},
          .stats = Decode(response.stats())};
}

absl::StatusOr<Measurement> Measure(Connection& connection, const Expression& expression,
                                    const MeasureOptions& options) {
  ASSIGN_OR_RETURN(auto request, MeasureRequest(expression, options));
  ASSIGN_OR_RETURN(auto response, connection.Call<v1::MeasureResponse>(std::move(request)));
  return TakeMeasurement(response);
}

}  // namespace gradwire::client

#include "gradwire/optimizer.h"

#include <utility>

#include "client/cpp/connection.h"
#include "client/cpp/reference.h"
#include "client/cpp/steps.h"
#include "client/cpp/wire.h"
#include "google/protobuf/util/time_util.h"
#include "gradwire/v1/optimizer.pb.h"

namespace gradwire::client {
namespace {

static_assert(static_cast<int>(NonFinite::kSkip) == v1::NON_FINITE_SKIP);

void EncodeNumbers(const Settings& numbers, google::protobuf::Map<std::string, double>& message) {
  for (const auto& [name, value] : numbers) message[name] = value;
}

void EncodeRule(const Rule& rule, v1::OptimizerRule& message) {
  if (const auto* custom = std::get_if<CustomRule>(&rule)) {
    message.mutable_custom()->set_text(custom->text);
    Encode(custom->state, *message.mutable_custom()->mutable_state());
  } else {
    message.set_name(std::get<std::string>(rule));
  }
}

}  // namespace

absl::StatusOr<Optimizer> Parameters::CreateOptimizer(const Rule& rule, const Settings& settings,
                                                      const OptimizerOptions& options) const {
  v1::CreateOptimizerRequest request;
  request.set_parameters(id());
  EncodeRule(rule, *request.mutable_rule());
  EncodeNumbers(settings, *request.mutable_rule()->mutable_settings());
  for (const ParameterGroup& group : options.groups) {
    v1::ParameterGroup& message = *request.mutable_rule()->add_groups();
    Encode(group.names, *message.mutable_names());
    EncodeNumbers(group.settings, *message.mutable_settings());
  }
  Encode(Naming{options.name, options.exist_ok}, *request.mutable_lifetime());
  Connection& connection = ConnectionOf(*this);
  ASSIGN_OR_RETURN(const auto response,
                   connection.Call<v1::CreateOptimizerResponse>(std::move(request)));
  return Optimizer(Reference::To(connection, response.optimizer(), !options.name.empty()));
}

v1::StepOptimizerRequest StepRequest(const Optimizer& optimizer, const GradientSet& gradients,
                                     const StepOptions& options) {
  v1::StepOptimizerRequest request;
  request.set_optimizer(optimizer.id());
  request.set_gradients(gradients.id());
  request.set_average(options.average);
  request.set_clear(options.clear);
  EncodeNumbers(options.settings, *request.mutable_settings());
  for (const auto& [group, settings] : options.group_settings) {
    EncodeNumbers(settings, *(*request.mutable_group_settings())[group].mutable_settings());
  }
  const Transform& transform = options.transform;
  if (!transform.text.empty() || !transform.numbers.empty() || !transform.outputs.empty()) {
    v1::Transform& message = *request.mutable_transform();
    message.set_text(transform.text);
    EncodeNumbers(transform.numbers, *message.mutable_numbers());
    Encode(transform.outputs, *message.mutable_outputs());
  }
  request.set_non_finite(static_cast<v1::NonFinite>(options.non_finite));
  request.set_min_weight(options.min_weight);
  if (options.max_wait != absl::InfiniteDuration()) {
    *request.mutable_max_wait() = google::protobuf::util::TimeUtil::NanosecondsToDuration(
        absl::ToInt64Nanoseconds(options.max_wait));
  }
  SetRequestId(options.request_id, request);
  return request;
}

StepResult TakeStepResult(const v1::StepOptimizerResponse& response) {
  return {.version = response.version(),
          .skipped = response.skipped(),
          .outputs = {response.outputs().begin(), response.outputs().end()},
          .contributions = Decode(response.contributions()),
          .stats = Decode(response.stats())};
}

absl::StatusOr<StepResult> Optimizer::Step(const GradientSet& gradients,
                                           const StepOptions& options) const {
  ASSIGN_OR_RETURN(const auto response, ConnectionOf(*this).Call<v1::StepOptimizerResponse>(
                                            StepRequest(*this, gradients, options)));
  return TakeStepResult(response);
}

absl::StatusOr<Parameters> Optimizer::State() const {
  v1::ReadOptimizerStateRequest request;
  request.set_optimizer(id());
  Connection& connection = ConnectionOf(*this);
  ASSIGN_OR_RETURN(const auto response,
                   connection.Call<v1::ReadOptimizerStateResponse>(std::move(request)));
  return Parameters(Reference::To(connection, response.state()));
}

absl::Status Optimizer::LoadState(const Parameters& state) const {
  v1::WriteOptimizerStateRequest request;
  request.set_optimizer(id());
  request.set_state(state.id());
  return ConnectionOf(*this).Call<v1::WriteOptimizerStateResponse>(std::move(request)).status();
}

}  // namespace gradwire::client

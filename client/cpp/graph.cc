#include "gradwire/graph.h"

#include <algorithm>

#include "client/cpp/connection.h"
#include "client/cpp/wire.h"
#include "gradwire/client.h"

namespace gradwire::client {
namespace {

// Fills in what Evaluate and ComputeGradient have in common.
template <typename Request>
void EncodeRun(const Bindings& params, const Bindings& inputs, const RunOptions& options,
               Request& request) {
  v1::Computation& computation = *request.mutable_computation();
  Encode(params, computation);
  Encode(inputs, computation);
  Encode(options.constants, computation);
  if (options.seed) computation.set_seed(*options.seed);
  computation.set_deterministic(options.deterministic);

  for (const std::string& name : options.outputs) request.add_outputs()->set_name(name);
  for (const std::string& name : options.keep) {
    v1::Output& output = *request.add_outputs();
    output.set_name(name);
    output.set_destination(v1::DESTINATION_KEEP);
  }
  for (const Update& update : options.updates) {
    v1::Update& message = *request.add_updates();
    message.set_parameters(update.parameters.id());
    message.set_name(update.name);
    message.set_output(update.output);
  }
}

template <typename Response>
RunResult TakeRunResult(const std::shared_ptr<Connection>& connection, Response& response) {
  RunResult result{.outputs = TakeTensors(*response.mutable_outputs()->mutable_tensors()),
                   .versions = {response.versions().begin(), response.versions().end()},
                   .stats = Decode(response.stats())};
  if (!response.outputs().kept().empty()) {
    result.kept.emplace(connection, response.outputs().kept());
  }
  if (response.has_seed()) result.seed = response.seed();
  return result;
}

absl::Status EncodeTarget(const Target& target, v1::GradientTarget& message) {
  if (target.weight && !target.weight_output.empty()) {
    return absl::InvalidArgumentError("give `weight` or `weight_output`, not both");
  }
  message.set_parameters(target.parameters.id());
  Encode(target.names, *message.mutable_names());
  if (target.into) message.set_into(target.into->id());
  if (target.weight) message.set_weight(*target.weight);
  if (!target.weight_output.empty()) message.set_weight_output(target.weight_output);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Target>> ChooseTargets(const Bindings& params,
                                                  const GradientOptions& options) {
  const bool accumulates = options.into || options.weight || !options.weight_output.empty();
  if (!options.targets.empty()) {
    if (!accumulates) return options.targets;
    return absl::InvalidArgumentError("with `targets`, give `into` and the weight in each target");
  }
  std::vector<Target> targets;
  for (const Binding& binding : params.list) {
    const auto* set = std::get_if<Parameters>(&binding.value);
    const auto is_set = [&](const Target& target) { return target.parameters.id() == set->id(); };
    if (set == nullptr || std::any_of(targets.begin(), targets.end(), is_set)) continue;
    targets.push_back({.parameters = *set,
                       .into = options.into,
                       .weight = options.weight,
                       .weight_output = options.weight_output});
  }
  if (accumulates && targets.empty()) {
    return absl::InvalidArgumentError("`into` and the weight need a parameter set in `params`");
  }
  return targets;
}

// `request` holds the program alone.
absl::StatusOr<GradientResult> ComputeGradient(const std::shared_ptr<Connection>& connection,
                                               v1::ComputeGradientRequest& request,
                                               const Bindings& params, const Bindings& inputs,
                                               const GradientOptions& options) {
  const absl::StatusOr<std::vector<Target>> targets = ChooseTargets(params, options);
  if (!targets.ok()) return targets.status();
  for (const Target& target : *targets) {
    if (absl::Status status = EncodeTarget(target, *request.add_targets()); !status.ok())
      return status;
  }
  for (const Binding& binding : params.list) {
    if (std::holds_alternative<Tensor>(binding.value)) {
      request.add_input_gradients()->set_name(binding.name);
    }
  }
  EncodeRun(params, inputs, options.run, request);
  if (!options.output.empty()) request.set_output(options.output);
  if (options.cotangent) Encode(*options.cotangent, *request.mutable_cotangent());

  auto response = connection->Call(&Stub::ComputeGradient, request);
  if (!response.ok()) return response.status();

  GradientResult result{TakeRunResult(connection, *response)};
  for (int i = 0; i < response->results_size(); ++i) {
    const std::optional<GradientSet>& into = targets->at(i).into;
    result.grads.push_back(into ? *into
                                : GradientSet(connection, response->results(i).gradients()));
  }
  if (response->has_input_gradients()) {
    result.input_grads = TakeGradients(*response->mutable_input_gradients()->mutable_tensors());
  }
  return result;
}

}  // namespace

absl::StatusOr<RunResult> Graph::Evaluate(const Bindings& params, const Bindings& inputs,
                                          const RunOptions& options) const {
  v1::EvaluateRequest request;
  request.mutable_computation()->set_graph(id());
  EncodeRun(params, inputs, options, request);
  auto response = connection()->Call(&Stub::Evaluate, request);
  if (!response.ok()) return response.status();
  return TakeRunResult(connection(), *response);
}

absl::StatusOr<GradientResult> Graph::Gradient(const Bindings& params, const Bindings& inputs,
                                               const GradientOptions& options) const {
  v1::ComputeGradientRequest request;
  request.mutable_computation()->set_graph(id());
  return ComputeGradient(connection(), request, params, inputs, options);
}

absl::StatusOr<GradientResult> Client::Gradient(const std::string& text, const Bindings& params,
                                                const Bindings& inputs,
                                                const GradientOptions& options) const {
  v1::ComputeGradientRequest request;
  request.mutable_computation()->set_text(text);
  return ComputeGradient(connection_, request, params, inputs, options);
}

}  // namespace gradwire::client

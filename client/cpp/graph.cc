#include "gradwire/graph.h"

#include <algorithm>
#include <utility>

#include "client/cpp/connection.h"
#include "client/cpp/reference.h"
#include "client/cpp/steps.h"
#include "client/cpp/transfer.h"
#include "client/cpp/wire.h"
#include "gradwire/client.h"
#include "gradwire/v1/derivatives.pb.h"
#include "gradwire/v1/info.pb.h"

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
  SetRequestId(options.request_id, request);
}

template <typename Response>
RunResult TakeRun(Connection& connection, Response& response) {
  RunResult result{.outputs = TakeTensors(*response.mutable_outputs()->mutable_tensors()),
                   .versions = {response.versions().begin(), response.versions().end()},
                   .stats = Decode(response.stats())};
  if (!response.outputs().kept().empty()) {
    result.kept.emplace(Reference::To(connection, response.outputs().kept()));
  }
  if (response.has_seed()) result.seed = response.seed();
  return result;
}

// A repeat under the caller's request id must be the same message, so none of it can go apart.
bool MayGoInChunks(const RunOptions& options) { return options.request_id.empty(); }

// Makes the call with inline outputs if they fit in a message. If not, which the server says before
// it does anything, the call keeps them, and they are downloaded.
template <typename Result>
absl::StatusOr<Result> WithOutputsOfAnySize(
    const RunOptions& options, absl::FunctionRef<absl::StatusOr<Names>()> output_names,
    absl::FunctionRef<absl::StatusOr<Result>(const RunOptions&, size_t max_bytes)> call) {
  // A call has only one set to keep outputs in.
  if (!MayGoInChunks(options) || !options.keep.empty()) return call(options, 0);
  absl::StatusOr<Result> result = call(options, kMessageBytes);
  if (ReasonOf(result.status()) != ErrorReason::kReplyTooLarge) return result;

  RunOptions keeping = options;
  keeping.outputs.clear();
  ASSIGN_OR_RETURN(keeping.keep, output_names());
  result = call(keeping, 0);
  if (!result.ok() || !result->kept) return result;
  ASSIGN_OR_RETURN(TensorMap outputs, std::exchange(result->kept, std::nullopt)->Fetch());
  result->outputs.merge(outputs);
  return result;
}

absl::StatusOr<RunResult> RunEvaluate(const Graph& graph, const Bindings& params,
                                      const Bindings& inputs, const RunOptions& options) {
  Connection& connection = ConnectionOf(graph);
  const auto output_names = [&]() -> absl::StatusOr<Names> {
    if (!options.outputs.empty()) return options.outputs;
    v1::DescribeRequest request;
    request.set_handle(graph.id());
    ASSIGN_OR_RETURN(const auto response, connection.Call<v1::DescribeResponse>(request));
    return Names{response.graph().default_output()};
  };
  const auto call = [&](const RunOptions& run, size_t max_bytes) -> absl::StatusOr<RunResult> {
    v1::EvaluateRequest request = EvaluateRequest(graph, params, inputs, run);
    request.mutable_format()->set_max_bytes(max_bytes);
    ASSIGN_OR_RETURN(auto response,
                     connection.Call<v1::EvaluateResponse>(std::move(request), EffectOf(run)));
    return TakeRun(connection, response);
  };
  return WithOutputsOfAnySize<RunResult>(options, output_names, call);
}

// `program` has the graph or its text, and nothing else.
absl::StatusOr<GradientResult> RunGradient(Connection& connection, const v1::Computation& program,
                                           const Bindings& params, const Bindings& inputs,
                                           const std::vector<Target>& targets,
                                           const GradientOptions& options) {
  const auto output_names = [&]() -> absl::StatusOr<Names> { return options.run.outputs; };
  const auto call = [&](const RunOptions& run, size_t max_bytes) -> absl::StatusOr<GradientResult> {
    v1::ComputeGradientRequest request =
        GradientRequest(params, inputs, targets,
                        {.output = options.output, .cotangent = options.cotangent, .run = run});
    request.mutable_computation()->MergeFrom(program);
    request.mutable_format()->set_max_bytes(max_bytes);
    const Effect effect = targets.empty() ? EffectOf(run) : Effect::kChanges;
    ASSIGN_OR_RETURN(auto response,
                     connection.Call<v1::ComputeGradientResponse>(std::move(request), effect));
    return TakeGradientResult(connection, targets, response);
  };
  return WithOutputsOfAnySize<GradientResult>(options.run, output_names, call);
}

// The bindings of a call whose tensors were uploaded first.
struct Uploaded {
  static absl::StatusOr<Uploaded> From(Connection& connection, Bindings params, Bindings inputs) {
    ASSIGN_OR_RETURN(auto from_params, SendAhead(connection, params));
    ASSIGN_OR_RETURN(const auto from_inputs, SendAhead(connection, inputs));
    // Bound last, they leave the other sets' versions in their places.
    if (from_params) inputs.list.emplace_back(*from_params);
    if (from_inputs) inputs.list.emplace_back(*from_inputs);
    const size_t set_count = (from_params ? 1 : 0) + (from_inputs ? 1 : 0);
    return Uploaded{std::move(params), std::move(inputs), std::move(from_params), set_count};
  }

  void HideVersions(RunResult& result) const {
    result.versions.resize(result.versions.size() - set_count);
  }

  Bindings params;
  Bindings inputs;
  std::optional<Parameters> from_params;
  size_t set_count = 0;
};

absl::StatusOr<GradientResult> ComputeGradient(Connection& connection,
                                               const v1::Computation& program,
                                               const Bindings& params, const Bindings& inputs,
                                               const GradientOptions& options) {
  std::vector<Target> targets = ChooseTargets(params, options);
  RETURN_IF_ERROR(CheckTargets(targets, options));
  if (!MayGoInChunks(options.run) || !NeedsSendingAhead(params, inputs)) {
    return RunGradient(connection, program, params, inputs, targets, options);
  }
  ASSIGN_OR_RETURN(const Uploaded uploaded, Uploaded::From(connection, params, inputs));
  if (uploaded.from_params) targets.push_back({*uploaded.from_params});
  ASSIGN_OR_RETURN(GradientResult result, RunGradient(connection, program, uploaded.params,
                                                      uploaded.inputs, targets, options));
  uploaded.HideVersions(result);
  if (uploaded.from_params) {
    ASSIGN_OR_RETURN(GradientMap input_grads, result.grads.back().Fetch());
    result.input_grads.merge(input_grads);
    result.grads.pop_back();
  }
  return result;
}

}  // namespace

Effect EffectOf(const RunOptions& options) {
  const bool reads = options.keep.empty() && options.updates.empty() && options.request_id.empty();
  return reads ? Effect::kReads : Effect::kChanges;
}

v1::EvaluateRequest EvaluateRequest(const Graph& graph, const Bindings& params,
                                    const Bindings& inputs, const RunOptions& options) {
  v1::EvaluateRequest request;
  request.mutable_computation()->set_graph(graph.id());
  EncodeRun(params, inputs, options, request);
  return request;
}

RunResult TakeRunResult(Connection& connection, v1::EvaluateResponse& response) {
  return TakeRun(connection, response);
}

std::vector<Target> ChooseTargets(const Bindings& params, const GradientOptions& options) {
  if (!options.targets.empty()) return options.targets;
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
  return targets;
}

absl::Status CheckTargets(const std::vector<Target>& targets, const GradientOptions& options) {
  const bool accumulates = options.into || options.weight || !options.weight_output.empty();
  if (accumulates && !options.targets.empty()) {
    return InvalidRequest("with `targets`, give `into` and the weight in each target");
  }
  if (accumulates && targets.empty()) {
    return InvalidRequest("`into` and the weight need a parameter set in `params`");
  }
  for (const Target& target : targets) {
    if (target.weight && !target.weight_output.empty()) {
      return InvalidRequest("give `weight` or `weight_output`, not both");
    }
  }
  return absl::OkStatus();
}

v1::ComputeGradientRequest GradientRequest(const Bindings& params, const Bindings& inputs,
                                           const std::vector<Target>& targets,
                                           const GradientOptions& options) {
  v1::ComputeGradientRequest request;
  for (const Target& target : targets) {
    v1::GradientTarget& message = *request.add_targets();
    message.set_parameters(target.parameters.id());
    Encode(target.names, *message.mutable_names());
    if (target.into) message.set_into(target.into->id());
    if (target.weight) message.set_weight(*target.weight);
    if (!target.weight_output.empty()) message.set_weight_output(target.weight_output);
  }
  for (const Binding& binding : params.list) {
    if (std::holds_alternative<Tensor>(binding.value)) {
      request.add_input_gradients()->set_name(binding.name);
    }
  }
  EncodeRun(params, inputs, options.run, request);
  if (!options.output.empty()) request.set_output(options.output);
  if (options.cotangent) Encode(*options.cotangent, *request.mutable_cotangent());
  return request;
}

GradientResult TakeGradientResult(Connection& connection, const std::vector<Target>& targets,
                                  v1::ComputeGradientResponse& response) {
  GradientResult result{TakeRun(connection, response)};
  for (int i = 0; i < response.results_size(); ++i) {
    const std::optional<GradientSet>& into = targets.at(i).into;
    result.grads.emplace_back(into ? Handle(*into)
                                   : Reference::To(connection, response.results(i).gradients()));
  }
  if (response.has_input_gradients()) {
    result.input_grads = TakeGradients(*response.mutable_input_gradients()->mutable_tensors());
  }
  return result;
}

absl::StatusOr<RunResult> Graph::Evaluate(const Bindings& params, const Bindings& inputs,
                                          const RunOptions& options) const {
  if (!MayGoInChunks(options) || !NeedsSendingAhead(params, inputs)) {
    return RunEvaluate(*this, params, inputs, options);
  }
  ASSIGN_OR_RETURN(const Uploaded uploaded, Uploaded::From(ConnectionOf(*this), params, inputs));
  ASSIGN_OR_RETURN(RunResult result, RunEvaluate(*this, uploaded.params, uploaded.inputs, options));
  uploaded.HideVersions(result);
  return result;
}

absl::StatusOr<GradientResult> Graph::Gradient(const Bindings& params, const Bindings& inputs,
                                               const GradientOptions& options) const {
  v1::Computation program;
  program.set_graph(id());
  return ComputeGradient(ConnectionOf(*this), program, params, inputs, options);
}

absl::StatusOr<GradientResult> Client::Gradient(const std::string& text, const Bindings& params,
                                                const Bindings& inputs,
                                                const GradientOptions& options) const {
  v1::Computation program;
  program.set_text(text);
  return ComputeGradient(*connection_, program, params, inputs, options);
}

}  // namespace gradwire::client

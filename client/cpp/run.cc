#include "client/cpp/run.h"

#include <algorithm>
#include <utility>

#include "client/cpp/reference.h"
#include "client/cpp/wire.h"
#include "gradwire/v1/derivatives.pb.h"

namespace gradwire::client {
namespace {

bool IsSet(const Binding& binding) { return std::holds_alternative<Parameters>(binding.value); }

Names TensorNames(const Bindings& bindings) {
  Names names;
  for (const Binding& binding : bindings.list) {
    if (!IsSet(binding)) names.push_back(binding.name);
  }
  return names;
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

// An ONNX model then updates its running statistics.
bool IsTraining(const Constants& constants) {
  const auto training = constants.find("training");
  return training != constants.end() &&
         std::visit([](auto value) { return value != 0; }, training->second);
}

bool ChangesSomething(const RunOptions& options) {
  return !options.keep.empty() || !options.updates.empty() || !options.request_id.empty() ||
         IsTraining(options.constants);
}

void EncodeOutputs(const Names& fetched, const Names& kept,
                   google::protobuf::RepeatedPtrField<v1::Output>& message) {
  for (const std::string& name : fetched) message.Add()->set_name(name);
  for (const std::string& name : kept) {
    v1::Output& output = *message.Add();
    output.set_name(name);
    output.set_destination(v1::DESTINATION_KEEP);
  }
}

void EncodeComputation(const Run& run, v1::Computation& message) {
  if (const auto* graph = std::get_if<Graph>(&run.program)) message.set_graph(graph->id());
  if (const auto* tape = std::get_if<Tape>(&run.program)) message.set_tape(tape->id());
  if (const auto* text = std::get_if<std::string>(&run.program)) message.set_text(*text);
  Encode(run.bindings, message);
  Encode(run.options.constants, message);
  if (run.options.seed) message.set_seed(*run.options.seed);
  message.set_deterministic(run.options.deterministic);
  message.set_allow_tf32(run.options.allow_tf32);
  message.set_check_finite(run.options.check_finite);
}

void EncodeDirection(const Direction& direction, v1::Direction& message) {
  message.set_batched(direction.is_batch);
  for (const Tangent& tangent : direction.tangents) {
    if (const auto* set = std::get_if<Set>(&tangent.value)) {
      v1::TangentSet& entry = *message.add_sets();
      entry.set_set(set->id());
      entry.set_prefix(tangent.name);
    } else {
      v1::NamedTensor& entry = *message.add_tensors();
      entry.set_name(tangent.name);
      Encode(std::get<Tensor>(tangent.value), *entry.mutable_tensor());
    }
  }
}

void EncodeTarget(const Target& target, v1::GradientTarget& message) {
  message.set_parameters(target.parameters.id());
  Encode(target.names, *message.mutable_names());
  if (target.into) message.set_into(target.into->id());
  if (target.weight) message.set_weight(*target.weight);
  if (!target.weight_output.empty()) message.set_weight_output(target.weight_output);
}

void EncodeExamples(const Examples& examples, v1::PerExample& message) {
  Encode(examples.names, *message.mutable_inputs());
  if (examples.clip_norm) message.set_clip_norm(*examples.clip_norm);
  message.set_noise_std(examples.noise_std);
}

// Fills in what Evaluate and ComputeGradient have in common.
template <typename Request>
Request EncodeRun(const Run& run) {
  Request request;
  EncodeComputation(run, *request.mutable_computation());
  EncodeOutputs(run.options.outputs, run.options.keep, *request.mutable_outputs());
  for (const Update& update : run.options.updates) {
    v1::Update& message = *request.add_updates();
    message.set_parameters(update.parameters.id());
    message.set_name(update.name);
    message.set_output(update.output);
  }
  if (run.direction) EncodeDirection(*run.direction, *request.mutable_direction());
  SetRequestId(run.options.request_id, request);
  return request;
}

std::optional<Parameters> KeptOf(Connection& connection, const v1::Outputs& outputs) {
  if (outputs.kept().empty()) return std::nullopt;
  return Parameters(Reference::To(connection, outputs.kept()));
}

template <typename Response>
RunResult TakeRun(const Run& run, Connection& connection, Response& response) {
  RunResult result{.outputs = TakeTensors(*response.mutable_outputs()->mutable_tensors()),
                   .kept = KeptOf(connection, response.outputs()),
                   .versions = {response.versions().begin(), response.versions().end()},
                   .stats = Decode(response.stats())};
  result.versions.resize(run.set_count);
  if (response.has_seed()) result.seed = response.seed();
  return result;
}

}  // namespace

Run::Run(Program what, const Bindings& params, const Bindings& inputs, RunOptions run_options)
    : program(std::move(what)), bindings(params), options(std::move(run_options)) {
  bindings.list.insert(bindings.list.end(), inputs.list.begin(), inputs.list.end());
  set_count = std::count_if(bindings.list.begin(), bindings.list.end(), IsSet);
}

Evaluation Evaluation::OfJvp(const Graph& graph, const Bindings& params, const Bindings& inputs,
                             const Direction& direction, const RunOptions& options) {
  Evaluation run(graph, params, inputs, options);
  run.direction = direction;
  return run;
}

Evaluation Evaluation::OfTape(const Graph& graph, const Bindings& params, const Bindings& inputs,
                              const RunOptions& options) {
  Evaluation run(graph, params, inputs, options);
  run.tape_params = params;
  // The server will have the values, and a backward pass needs only their names.
  for (Binding& binding : run.tape_params->list) {
    if (!IsSet(binding)) binding.value = Tensor(Dtype::kFloat32, {0}, "");
  }
  return run;
}

Effect Evaluation::effect() const {
  return ChangesSomething(options) || tape_params ? Effect::kChanges : Effect::kReads;
}

absl::StatusOr<v1::EvaluateRequest> Evaluation::Request() const {
  auto request = EncodeRun<v1::EvaluateRequest>(*this);
  request.set_record_tape(tape_params.has_value());
  return request;
}

Evaluation::Result Evaluation::Take(Connection& connection, v1::EvaluateResponse& response) const {
  Result result{{TakeRun(*this, connection, response)}};
  result.tangents = TakeGradients(*response.mutable_tangents()->mutable_tensors());
  result.kept_tangents = KeptOf(connection, response.tangents());
  if (tape_params) result.tape = MakeTape(Reference::To(connection, response.tape()));
  return result;
}

Tape Evaluation::MakeTape(Handle handle) const {
  return {std::move(handle), tape_params.value_or(Bindings()), set_count};
}

Differentiation::Differentiation(Program what, const Bindings& params, const Bindings& inputs,
                                 const GradientOptions& gradient_options)
    : Run(std::move(what), params, inputs, gradient_options.run),
      gradient(gradient_options),
      targets(ChooseTargets(params, gradient_options)),
      by_inputs(TensorNames(params)) {
  const Names& kept = gradient.keep_grads;
  std::erase_if(by_inputs, [&](const std::string& name) {
    return std::find(kept.begin(), kept.end(), name) != kept.end();
  });
}

Differentiation Differentiation::OfHvp(const Graph& graph, const Bindings& params,
                                       const Bindings& inputs, const Direction& direction,
                                       const GradientOptions& options) {
  Differentiation run(graph, params, inputs, options);
  run.direction = direction;
  return run;
}

Differentiation Differentiation::OfExamples(const Graph& graph, const Bindings& params,
                                            const Bindings& inputs, Examples examples,
                                            const GradientOptions& options) {
  Differentiation run(graph, params, inputs, options);
  if (examples.names.empty()) examples.names = TensorNames(inputs);
  run.examples = std::move(examples);
  return run;
}

Differentiation Differentiation::OfTape(const Tape& tape, const GradientOptions& options) {
  Differentiation run(tape, tape.params_, {}, options);
  run.bindings.list.clear();
  run.set_count = tape.set_count_;
  return run;
}

Effect Differentiation::effect() const {
  const bool keeps = (!targets.empty() && !is_batch()) || !gradient.keep_grads.empty();
  return ChangesSomething(options) || keeps ? Effect::kChanges : Effect::kReads;
}

absl::Status Differentiation::Check() const {
  const bool accumulates = gradient.into || gradient.weight || !gradient.weight_output.empty();
  if (accumulates && !gradient.targets.empty()) {
    return InvalidRequest("with `targets`, give `into` and the weight in each target");
  }
  if (accumulates && targets.empty()) {
    return InvalidRequest("`into` and the weight need a parameter set in `params`");
  }
  if (gradient.cotangent && gradient.cotangent_set) {
    return InvalidRequest("give `cotangent` or `cotangent_set`, not both");
  }
  for (const Target& target : targets) {
    if (target.weight && !target.weight_output.empty()) {
      return InvalidRequest("give `weight` or `weight_output`, not both");
    }
    if (target.into && is_batch()) {
      return InvalidRequest("a batch of products comes as tensors, so it takes no `into`");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::ComputeGradientRequest> Differentiation::Request() const {
  RETURN_IF_ERROR(Check());
  auto request = EncodeRun<v1::ComputeGradientRequest>(*this);
  for (const Target& target : targets) {
    v1::GradientTarget& message = *request.add_targets();
    EncodeTarget(target, message);
    if (is_batch()) message.set_destination(v1::DESTINATION_INLINE);
  }
  EncodeOutputs(by_inputs, gradient.keep_grads, *request.mutable_input_gradients());
  request.set_output(gradient.output);
  if (gradient.cotangent) Encode(*gradient.cotangent, *request.mutable_cotangent());
  if (gradient.cotangent_set) request.set_cotangent_set(gradient.cotangent_set->id());
  if (examples) EncodeExamples(*examples, *request.mutable_per_example());
  return request;
}

GradientResult Differentiation::Take(Connection& connection,
                                     v1::ComputeGradientResponse& response) const {
  GradientResult result{TakeRun(*this, connection, response)};
  for (int i = 0; i < response.results_size(); ++i) {
    v1::GradientResult& each = *response.mutable_results(i);
    if (is_batch()) {
      result.batched_grads.push_back(TakeGradients(*each.mutable_tensors()));
    } else if (const std::optional<GradientSet>& into = targets.at(i).into) {
      result.grads.push_back(*into);
    } else {
      result.grads.emplace_back(Reference::To(connection, each.gradients()));
    }
  }
  result.input_grads = TakeGradients(*response.mutable_input_gradients()->mutable_tensors());
  result.kept_grads = KeptOf(connection, response.input_gradients());
  if (response.has_example_norms()) result.norms = TakeTensor(*response.mutable_example_norms());
  return result;
}

}  // namespace gradwire::client

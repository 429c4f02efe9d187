#include "tests/support/harness.h"

#include <utility>

#include "core/autodiff/forward.h"
#include "core/autodiff/reverse.h"
#include "core/base/status.h"
#include "core/graph/primitives.h"
#include "core/reference/evaluate.h"

namespace gradwire::test {
namespace {

// A call, unrolled and differentiated, with a tensor for each input of its graph.
struct Prepared {
  Trace trace;
  std::vector<HostTensor> inputs;
  // The outputs, and then the gradients by `differentiated`. The other gradients are absent.
  // Last come the tangents of those of them for which `has_tangent` is true.
  std::vector<Value> results;
  std::vector<std::string> differentiated;
  std::vector<bool> has_tangent;
};

Value AddCotangent(const Call& call, Prepared& prepared) {
  const Value output = prepared.trace.outputs[0];
  const TensorType type{ComputeType(output.dtype()), output.shape()};
  if (!call.cotangent) return Full(output.graph(), type, 1.0);
  prepared.inputs.push_back(MakeTensor(type.dtype, type.shape, call.cotangent->ToDoubles()));
  return output.graph().AddInput(type);
}

absl::Status AddGradients(const Call& call, Prepared& prepared) {
  std::vector<std::string> names;
  std::vector<Value> values;
  for (const std::string& name : call.by) {
    for (const Trace::Input& input : prepared.trace.inputs) {
      if (input.name != name) continue;
      names.push_back(name);
      values.push_back(input.value);
    }
  }
  const std::vector<std::optional<Value>> gradients =
      Gradients(prepared.trace.outputs[0], AddCotangent(call, prepared), values);
  for (size_t i = 0; i < names.size(); ++i) {
    if (!gradients[i]) continue;
    prepared.results.push_back(*gradients[i]);
    prepared.differentiated.push_back(names[i]);
  }
  return absl::OkStatus();
}

absl::Status AddTangents(const Call& call, Prepared& prepared) {
  std::vector<Seed> seeds;
  for (const auto& [name, tensor] : call.direction) {
    for (const Trace::Input& input : prepared.trace.inputs) {
      if (input.name != name) continue;
      const TensorType type{ComputeType(input.value.dtype()), input.value.shape()};
      prepared.inputs.push_back(MakeTensor(type.dtype, type.shape, tensor.ToDoubles()));
      seeds.push_back({input.value, prepared.trace.graph->AddInput(type)});
    }
  }
  for (const std::optional<Value>& tangent : Tangents(prepared.results, seeds)) {
    prepared.has_tangent.push_back(tangent.has_value());
    if (tangent) prepared.results.push_back(*tangent);
  }
  return absl::OkStatus();
}

absl::StatusOr<Prepared> Prepare(const Call& call) {
  Prepared prepared;
  GW_ASSIGN_OR_RETURN(prepared.trace, Unroll(call));
  const Trace& trace = prepared.trace;
  prepared.inputs.resize(trace.graph->inputs().size());
  for (const Trace::Input& input : trace.inputs) {
    prepared.inputs[input.value.node().index] = call.tensors.at(input.name);
  }
  if (trace.seed) {
    prepared.inputs[trace.seed->node().index] =
        HostTensor::FromIntegers(trace.seed->type(), {call.seed});
  }
  prepared.results = trace.outputs;
  if (!call.by.empty())
    GW_RETURN_IF_ERROR(CatchErrors([&] { return AddGradients(call, prepared); }));
  if (!call.direction.empty())
    GW_RETURN_IF_ERROR(CatchErrors([&] { return AddTangents(call, prepared); }));
  return prepared;
}

DType PrecisionOf(const Prepared& prepared) {
  const Graph& graph = *prepared.trace.graph;
  const std::vector<bool> live = LiveNodes(graph, prepared.results);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (live[id] && graph.node(id).type.dtype == DType::kFloat32) return DType::kFloat32;
  }
  return DType::kFloat64;
}

Outcome Collect(const Call& call, const Prepared& prepared, std::vector<HostTensor> values) {
  Outcome outcome{.precision = PrecisionOf(prepared)};
  auto next = values.begin();
  for (const std::string& name : call.outputs) outcome.outputs[name] = std::move(*next++);
  for (const std::string& name : call.by) outcome.gradients[name] = std::nullopt;
  for (const std::string& name : prepared.differentiated) {
    outcome.gradients[name] = std::move(*next++);
  }
  if (call.direction.empty()) return outcome;
  auto has_tangent = prepared.has_tangent.begin();
  const auto next_tangent = [&] { return *has_tangent++ ? std::optional(*next++) : std::nullopt; };
  for (const std::string& name : call.outputs) outcome.output_tangents[name] = next_tangent();
  for (const std::string& name : prepared.differentiated) {
    outcome.gradient_tangents[name] = next_tangent();
  }
  return outcome;
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Call& call) {
  for (const auto& [name, tensor] : call.tensors) {
    stream << "# " << name << ": " << tensor.type.ToString() << "\n";
  }
  return stream << call.text;
}

absl::StatusOr<Trace> Unroll(const Call& call) {
  Scope scope{.constants = call.constants};
  for (const auto& [name, tensor] : call.tensors) scope.tensors.emplace(name, tensor.type);
  GW_ASSIGN_OR_RETURN(const std::shared_ptr<const Program> program, Program::Parse(call.text));
  return program->Unroll(scope, call.outputs);
}

absl::StatusOr<Outcome> RunOnReference(const Call& call) {
  GW_ASSIGN_OR_RETURN(const Prepared prepared, Prepare(call));
  GW_ASSIGN_OR_RETURN(
      std::vector<HostTensor> values,
      reference::Evaluate(*prepared.trace.graph, prepared.results, prepared.inputs));
  return Collect(call, prepared, std::move(values));
}

absl::StatusOr<Outcome> RunOnDevice(Device& device, const Call& call, const LoadOptions& options) {
  GW_ASSIGN_OR_RETURN(const Prepared prepared, Prepare(call));
  CompileOptions compile_options = device.compile_options();
  compile_options.batches_kernels = call.batches_kernels;
  GW_ASSIGN_OR_RETURN(Plan plan, Compile(*prepared.trace.graph, prepared.results, compile_options));
  CallStats stats;
  GW_ASSIGN_OR_RETURN(const std::unique_ptr<Executable> executable,
                      device.Load(plan, options, stats));
  std::vector<Argument> arguments;
  arguments.reserve(prepared.inputs.size());
  for (const HostTensor& input : prepared.inputs) {
    arguments.emplace_back(absl::string_view(input.bytes));
  }
  const std::vector<Residence> residences(prepared.results.size(), Residence::kHost);
  GW_ASSIGN_OR_RETURN(std::vector<Result> results, executable->Run(arguments, residences, stats));

  std::vector<HostTensor> values;
  values.reserve(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    values.push_back({plan.outputs[i], std::get<std::string>(std::move(results[i]))});
  }
  Outcome outcome = Collect(call, prepared, std::move(values));
  outcome.plan = std::move(plan);
  outcome.stats = stats;
  return outcome;
}

absl::StatusOr<Plan> CompileCall(const Call& call, const CompileOptions& options) {
  GW_ASSIGN_OR_RETURN(const Prepared prepared, Prepare(call));
  return Compile(*prepared.trace.graph, prepared.results, options);
}

}  // namespace gradwire::test

#include "tests/core/engine/fixture.h"

#include <memory>

#include "absl/strings/match.h"
#include "core/cpu/cpu_device.h"
#include "core/cuda/cuda_device.h"
#include "core/engine/fetch.h"

namespace gradwire {
namespace {

Contents ReadAll(Engine& engine, const AnySet& set) {
  CallStats stats;
  return ContentsOf(Must(Fetch(engine, SetSnapshot::Of(set), {}, SparseForm::kWhole, {}, stats)));
}

}  // namespace

HostTensor Vector(const Numbers& values, DType dtype) {
  return HostTensor::FromDoubles({dtype, {Count(values)}}, values);
}

Contents ContentsOf(const std::vector<FetchedTensor>& tensors) {
  Contents contents;
  for (const auto& [name, tensor, rows] : tensors) {
    if (tensor) contents[name] = tensor->ToDoubles();
  }
  return contents;
}

testing::AssertionResult FailedWith(const absl::Status& status, Reason reason,
                                    absl::string_view words) {
  if (!status.ok() && ReasonOf(status) == reason && absl::StrContains(status.message(), words)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "the status is " << status;
}

std::vector<std::string> EngineTest::Devices() {
  if (GRADWIRE_HAS_CUDA) return {"cpu", "cuda"};
  return {"cpu"};
}

Engine& EngineTest::EngineOn(const std::string& device) {
  // Never destroyed: at exit the CUDA driver may be gone already.
  static auto& engines = *new std::map<std::string, std::unique_ptr<Engine>>();
  if (!engines.contains(device)) {
    engines.emplace(device, std::make_unique<Engine>(device == "cpu" ? OpenCpuDevice()
                                                                     : Must(OpenCudaDevice())));
  }
  return *engines.at(device);
}

ParametersRef EngineTest::Parameters(const NamedTensors& tensors, const Names& frozen) {
  std::vector<NamedView> views;
  for (const auto& [name, tensor] : tensors) views.push_back({name, {tensor.type, tensor.bytes}});
  CallStats stats;
  return Must(UploadParameters(engine().device(), views, frozen, stats));
}

Contents EngineTest::Read(const ParametersRef& parameters) { return ReadAll(engine(), parameters); }
Contents EngineTest::Read(const GradientsRef& gradients) { return ReadAll(engine(), gradients); }

TensorView EngineTest::View(HostTensor tensor) {
  return {std::move(tensor.type), held_.emplace_back(std::move(tensor.bytes))};
}

Call EngineTest::Forward(const std::string& text, const std::vector<ParametersRef>& sets,
                         const NamedTensors& inputs) {
  CallStats stats;
  Call call = {.graph = Must(engine().Parse(text, stats))};
  for (const ParametersRef& set : sets) call.bindings.push_back({.parameters = set});
  for (const auto& [name, tensor] : inputs) {
    call.inputs.push_back({.name = held_.emplace_back(name), .tensor = View(tensor)});
  }
  call.outputs = {{.name = call.graph->default_output}};
  return call;
}

Call EngineTest::Backward(const std::string& text, const std::vector<ParametersRef>& sets,
                          const NamedTensors& inputs) {
  Call call = Forward(text, sets, inputs);
  call.backward = BackwardPass{.output = call.graph->default_output};
  for (const ParametersRef& set : sets) call.backward->targets.push_back({.parameters = set});
  return call;
}

GradientsRef EngineTest::Gradient(const std::string& text, const ParametersRef& parameters,
                                  const NamedTensors& inputs, Weight weight) {
  Call call = Backward(text, {parameters}, inputs);
  call.backward->targets[0].weight = weight;
  return Must(Execute(call)).targets[0].gradients;
}

absl::StatusOr<CallResult> EngineTest::Execute(const Call& call, CallStats* stats) {
  return Commit([&](Transaction& transaction) { return Compute(engine(), call, transaction); },
                stats);
}

GradientsRef EngineTest::Average(const GradientsRef& gradients) {
  const SetExpression mean = {"weighted_mean(g)", {{"g", gradients}}};
  Transaction transaction;
  return std::get<GradientsRef>(Must(Combine(engine(), mean, {}, transaction)).set);
}

OptimizerRef EngineTest::NewOptimizer(const ParametersRef& parameters, RuleDefinition rule) {
  CallStats stats;
  return Must(Optimizer::Create(engine(), parameters, std::move(rule), stats));
}

absl::StatusOr<Stepped> EngineTest::Step(const OptimizerRef& optimizer,
                                         const GradientsRef& gradients, const StepOptions& options,
                                         CallStats* stats) {
  return Commit(
      [&](Transaction& transaction) {
        return StepOptimizer(engine(), optimizer, gradients, options, transaction);
      },
      stats);
}

}  // namespace gradwire

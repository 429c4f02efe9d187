#include "gradwire/diagnosis.h"

#include <utility>

#include "client/cpp/connection.h"
#include "client/cpp/reference.h"
#include "client/cpp/run.h"
#include "client/cpp/wire.h"
#include "gradwire/v1/diagnosis.pb.h"

namespace gradwire::client {
namespace {

Bindings WithoutElements(Bindings bindings) {
  for (Binding& binding : bindings.list) {
    auto* tensor = std::get_if<Tensor>(&binding.value);
    if (tensor != nullptr) *tensor = Tensor(tensor->dtype(), tensor->shape(), "");
  }
  return bindings;
}

absl::Status EncodeGradient(const Graph& graph, const Bindings& params, const Bindings& inputs,
                            const GradientOptions& options, v1::ComputeGradientRequest& request) {
  const Differentiation run(graph, params, inputs, options);
  RETURN_IF_ERROR(run.Check());
  ASSIGN_OR_RETURN(request, run.Request());
  return absl::OkStatus();
}

absl::StatusOr<Explanation> Explain(const Graph& graph, v1::ExplainRequest request) {
  ASSIGN_OR_RETURN(const auto response, ConnectionOf(graph).Call<v1::ExplainResponse>(
                                            std::move(request), Effect::kReads));
  Explanation explanation{.step_count = response.step_count(),
                          .peak_bytes = response.peak_bytes(),
                          .temporary_bytes = response.temporary_bytes(),
                          .text = response.text(),
                          .dot = response.dot()};
  for (const v1::PlanStep& message : response.steps()) {
    PlanStep& step = explanation.steps.emplace_back(PlanStep{.title = message.title()});
    for (const auto& [name, count] : message.operations()) step.operations[name] = count;
  }
  return explanation;
}

}  // namespace

absl::StatusOr<Explanation> ExplainEvaluate(const Graph& graph, const Bindings& params,
                                            const Bindings& inputs, const RunOptions& options) {
  v1::ExplainRequest request;
  const Evaluation run(graph, WithoutElements(params), WithoutElements(inputs), options);
  ASSIGN_OR_RETURN(*request.mutable_evaluate(), run.Request());
  return Explain(graph, std::move(request));
}

absl::StatusOr<Explanation> ExplainGradient(const Graph& graph, const Bindings& params,
                                            const Bindings& inputs,
                                            const GradientOptions& options) {
  v1::ExplainRequest request;
  RETURN_IF_ERROR(EncodeGradient(graph, WithoutElements(params), WithoutElements(inputs), options,
                                 *request.mutable_compute_gradient()));
  return Explain(graph, std::move(request));
}

absl::StatusOr<GradientCheck> CheckGradient(const Graph& graph, const Bindings& params,
                                            const Bindings& inputs, const CheckOptions& options) {
  v1::CheckGradientRequest request;
  RETURN_IF_ERROR(
      EncodeGradient(graph, params, inputs, options.gradient, *request.mutable_compute_gradient()));
  request.set_step(options.step);
  request.set_tolerance(options.tolerance);
  ASSIGN_OR_RETURN(const auto response, ConnectionOf(graph).Call<v1::CheckGradientResponse>(
                                            std::move(request), Effect::kReads));
  GradientCheck check{.passed = response.passed(), .stats = Decode(response.stats())};
  if (response.has_seed()) check.seed = response.seed();
  for (const v1::TensorCheck& each : response.tensors()) {
    check.tensors[each.name()] = {each.error(), each.uncertainty(), each.passed()};
  }
  return check;
}

}  // namespace gradwire::client

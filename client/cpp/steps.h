// The requests and the results of the calls that can also be steps of a pipeline. Each is defined
// beside the call itself.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/connection.h"
#include "gradwire/algebra.h"
#include "gradwire/graph.h"

namespace gradwire::v1 {
class AddGradientsRequest;
class CombineRequest;
class ComputeGradientRequest;
class ComputeGradientResponse;
class EvaluateRequest;
class EvaluateResponse;
class MeasureRequest;
class MeasureResponse;
class StepOptimizerRequest;
class StepOptimizerResponse;
}  // namespace gradwire::v1

namespace gradwire::client {

Effect EffectOf(const RunOptions& options);
v1::EvaluateRequest EvaluateRequest(const Graph& graph, const Bindings& params,
                                    const Bindings& inputs, const RunOptions& options);
RunResult TakeRunResult(Connection& connection, v1::EvaluateResponse& response);

std::vector<Target> ChooseTargets(const Bindings& params, const GradientOptions& options);
absl::Status CheckTargets(const std::vector<Target>& targets, const GradientOptions& options);
// It lacks the program. `targets` stands for the fields of `options` that choose them.
v1::ComputeGradientRequest GradientRequest(const Bindings& params, const Bindings& inputs,
                                           const std::vector<Target>& targets,
                                           const GradientOptions& options);
GradientResult TakeGradientResult(Connection& connection, const std::vector<Target>& targets,
                                  v1::ComputeGradientResponse& response);

// Fails unless `gives_gradients` is right about the result.
absl::StatusOr<v1::CombineRequest> CombineRequest(const Expression& expression,
                                                  const CombineOptions& options,
                                                  bool gives_gradients);

absl::StatusOr<v1::MeasureRequest> MeasureRequest(const Expression& expression,
                                                  const MeasureOptions& options);
Measurement TakeMeasurement(v1::MeasureResponse& response);

// It lacks the set to add to.
v1::AddGradientsRequest AddRequest(const GradientEntries& entries, const AddOptions& options);

v1::StepOptimizerRequest StepRequest(const Optimizer& optimizer, const GradientSet& gradients,
                                     const StepOptions& options);
StepResult TakeStepResult(const v1::StepOptimizerResponse& response);

}  // namespace gradwire::client

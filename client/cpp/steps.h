// The requests and the results of the calls that can also be steps of a pipeline. Each is defined
// beside the call itself. Those that run a graph are in run.h.
#pragma once

#include "absl/status/statusor.h"
#include "client/cpp/connection.h"
#include "gradwire/algebra.h"
#include "gradwire/optimizer.h"
#include "gradwire/sets.h"

namespace gradwire::v1 {
class AddGradientsRequest;
class CombineRequest;
class MeasureRequest;
class MeasureResponse;
class StepOptimizerRequest;
class StepOptimizerResponse;
}  // namespace gradwire::v1

namespace gradwire::client {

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

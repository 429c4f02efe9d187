#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/engine/call.h"
#include "core/engine/engine.h"

namespace gradwire {

struct CheckOptions {
  double step = 1e-6;  // An element x moves by about step * max(1, |x|).
  double tolerance = 1e-4;
};

// Both numbers are relative to the larger of the gradient and the differences, and NaN if either of
// those is not finite.
struct TensorCheck {
  std::string name;
  double error = 0;        // Beyond the uncertainty.
  double uncertainty = 0;  // Of the differences themselves.
  bool passed = false;
};

struct GradientCheck {
  std::vector<TensorCheck> tensors;  // Those that the graph reads, in that order.
  std::optional<int64_t> seed;       // Where the graph draws random numbers.
};

// Compares the gradients of a call, which has a backward pass, with central differences along a few
// fixed random directions, all in float64. Changes nothing. It takes a run for each tensor, and
// stops with the error of `check_wanted` between them.
absl::StatusOr<GradientCheck> CheckGradients(Engine& engine, Call call, const CheckOptions& options,
                                             absl::FunctionRef<absl::Status()> check_wanted,
                                             CallStats& stats);

}  // namespace gradwire

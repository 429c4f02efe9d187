// Looking into a graph: what it compiles to, and whether its gradients are right. For the source of
// a NaN, see RunOptions::check_finite.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "gradwire/graph.h"

namespace gradwire::client {

// A fused kernel or a matrix product, in words for people.
struct PlanStep {
  std::string title;
  // Those fused into a kernel, each with how often it occurs there.
  std::map<std::string, int> operations;
};

struct Explanation {
  int64_t step_count = 0;
  // Of a long plan only the first are here, and in `text` and `dot`.
  std::vector<PlanStep> steps;
  // Beside what the server holds already: temporaries, results, constants and the call's tensors.
  int64_t peak_bytes = 0;
  int64_t temporary_bytes = 0;
  std::string text;
  // A picture, for Graphviz.
  std::string dot;
};

// These plan Graph::Evaluate and Graph::Gradient without running them. Only the dtypes and shapes
// of tensors are sent, so they may have no bytes.
absl::StatusOr<Explanation> ExplainEvaluate(const Graph& graph, const Bindings& params,
                                            const Bindings& inputs = {},
                                            const RunOptions& options = {});
absl::StatusOr<Explanation> ExplainGradient(const Graph& graph, const Bindings& params,
                                            const Bindings& inputs = {},
                                            const GradientOptions& options = {});

struct CheckOptions {
  // An element x moves by about step * max(1, |x|).
  double step = 1e-6;
  // The largest error that passes.
  double tolerance = 1e-4;
  // The call to check. It accumulates, keeps and updates nothing.
  GradientOptions gradient;
};

// Both numbers are relative to the larger of the gradient and the differences, and NaN if either of
// those is not finite.
struct TensorCheck {
  // Beyond the uncertainty.
  double error = 0;
  // Of the differences themselves. Near 1 and above, the check shows little.
  double uncertainty = 0;
  bool passed = false;
};

struct GradientCheck {
  bool passed = false;
  // By the names that they are bound to.
  std::map<std::string, TensorCheck> tensors;
  // Unset if the graph draws no random numbers.
  std::optional<int64_t> seed;
  Stats stats;
};

// Compares what Graph::Gradient would give with central differences, in float64.
absl::StatusOr<GradientCheck> CheckGradient(const Graph& graph, const Bindings& params,
                                            const Bindings& inputs = {},
                                            const CheckOptions& options = {});

}  // namespace gradwire::client

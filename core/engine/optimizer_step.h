#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/engine/engine.h"
#include "core/engine/gradient_set.h"
#include "core/engine/optimizer.h"
#include "core/engine/transaction.h"

namespace gradwire {

// An expression of the gradient `g` and the parameter `p`, whose result is applied in place of `g`.
struct GradientTransform {
  absl::string_view text;
  std::map<std::string, double> numbers;
  Names outputs;  // Its variables to report, each one number for the whole set.
};

enum class NonFinite : uint8_t { kApply, kRefuse, kSkip };

struct WeightToReach {
  double min_weight = 0;
  std::optional<std::chrono::duration<double>> max_wait;
  // Polled while waiting. An error ends the wait.
  std::function<absl::Status()> check_wanted = [] { return absl::OkStatus(); };
};

// In the order in which they take effect.
struct StepOptions {
  WeightToReach wait;
  bool average = false;  // Divide the gradients by their weight.
  std::optional<GradientTransform> transform;
  NonFinite non_finite = NonFinite::kApply;
  SettingOverrides settings;
  bool clear = false;  // Empty the gradient set in the same commit.
};

struct Stepped {
  int64_t version = 0;
  Contributions applied;
  bool skipped = false;
  std::map<std::string, double> outputs;
};

// Stages one step. Frozen parameters and those with absent gradients keep their values and history.
// The caller must commit a step that succeeds: it may have changed a few rows of a table in place.
absl::StatusOr<Stepped> StepOptimizer(Engine& engine, const OptimizerRef& optimizer,
                                      const GradientsRef& gradients, const StepOptions& options,
                                      Transaction& transaction);

}  // namespace gradwire

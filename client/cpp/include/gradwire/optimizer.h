// Optimizers, which Parameters::CreateOptimizer makes.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gradwire/handle.h"
#include "gradwire/tensor.h"

namespace gradwire::client {

class GradientSet;
class Parameters;

// An update rule in the graph language, such as `m = 0.9 * m + g; p = p - lr * sign(m)`. It reads
// `p`, `g`, `step`, its state and its settings.
struct CustomRule {
  std::string text;
  // Each is a tensor like `g` for each parameter, and starts as zeros.
  Names state;
};

// A custom rule, or one of these, which have the formulas and the defaults of torch.optim:
//   "sgd": lr, momentum, nesterov, weight_decay
//   "adam" and "adamw": lr, beta1, beta2, eps, weight_decay, amsgrad
//   "rmsprop": lr, alpha, eps, weight_decay, momentum, centered
using Rule = std::variant<std::string, CustomRule>;

// Such as {{"lr", 0.1}, {"momentum", 0.9}, {"nesterov", true}}.
using Settings = std::map<std::string, double>;

// Parameters with settings of their own. One that several groups match belongs to the first.
struct ParameterGroup {
  Names names;
  Settings settings;
};

struct OptimizerOptions {
  std::vector<ParameterGroup> groups;
  // These two are as in Naming. The parameters must have a name too.
  std::string name;
  bool exist_ok = false;
};

// What a step applies in place of the gradients.
struct Transform {
  // An expression of `g` and `p`, such as "clip_by_global_norm(g / scale, 1)". Empty means none.
  std::string text;
  // Its other free names.
  std::map<std::string, double> numbers;
  // Variables to report, each one number for the whole set.
  Names outputs;
};

// What a step does about an infinity or a NaN: nothing, fail with kNonFiniteGradient, or leave the
// parameters alone and still clear.
enum class NonFinite { kApply = 1, kRefuse, kSkip };

struct StepOptions {
  // Divides the gradients by their total weight first.
  bool average = false;
  // Empties the gradient set afterwards.
  bool clear = false;
  // For this step alone: of all groups, and of single ones by their position.
  Settings settings;
  std::map<int, Settings> group_settings;
  Transform transform;
  NonFinite non_finite = NonFinite::kApply;
  // Waits until the gradient set has this total weight, or fails with kWeightNotReached.
  double min_weight = 0;
  absl::Duration max_wait = absl::InfiniteDuration();
  RequestId request_id;
};

// What a gradient set is the sum of.
struct Contributions {
  // The total weight, by which a mean divides. Some sets have none, such as `a - b`.
  std::optional<double> weight;
  int64_t count = 0;
  // Of the parameters at which they were computed. Unset where `count` is 0.
  std::optional<int64_t> oldest_version;
  std::optional<int64_t> newest_version;
};

struct StepResult {
  // Of the parameters, after the step.
  int64_t version = 0;
  // Whether NonFinite::kSkip left them alone.
  bool skipped = false;
  // The transform's.
  std::map<std::string, double> outputs;
  // The gradient set's, as the step found it.
  Contributions contributions;
  Stats stats;
};

// A rule for one parameter set, and its state.
class Optimizer : public Handle {
 public:
  explicit Optimizer(Handle handle) : Handle(std::move(handle)) {}

  // Changes the parameters that have a gradient and aren't frozen. It waits, averages, transforms,
  // checks, updates and clears, as one atomic change.
  absl::StatusOr<StepResult> Step(const GradientSet& gradients,
                                  const StepOptions& options = {}) const;

  // A snapshot on the device, with tensors such as `w.step` and `w.exp_avg`.
  absl::StatusOr<Parameters> State() const;

  // Takes some or all of what State gives. Restore 16-bit parameters' values first.
  absl::Status LoadState(const Parameters& state) const;
};

}  // namespace gradwire::client

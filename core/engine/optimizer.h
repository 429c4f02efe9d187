#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "core/engine/engine.h"
#include "core/engine/gradient_set.h"
#include "core/engine/parameter_set.h"
#include "core/engine/transaction.h"
#include "core/engine/update_rules.h"

namespace gradwire {

// What an optimizer remembers of one parameter. The tensors have its compute type.
struct ParameterHistory {
  int64_t step_count = 0;
  absl::InlinedVector<BufferRef, 2> moments;  // None before the first step.
  // Of a 16-bit parameter: its unrounded values, and the buffer that they were rounded to. Once
  // something else has replaced that buffer, they no longer count.
  BufferRef master;
  std::weak_ptr<const Buffer> rounded;
};

using OptimizerState = std::vector<ParameterHistory>;  // In the schema's order.

// A rule for one parameter set, which it keeps alive.
class Optimizer : public Shared<OptimizerState> {
 public:
  static absl::StatusOr<std::shared_ptr<Optimizer>> Create(ParametersRef parameters,
                                                           const UpdateRule& rule);

  const ParametersRef& parameters() const { return parameters_; }
  const UpdateRule& rule() const { return rule_; }

 private:
  Optimizer(ParametersRef parameters, const UpdateRule& rule);

  const ParametersRef parameters_;
  const UpdateRule rule_;
};

using OptimizerRef = std::shared_ptr<Optimizer>;

struct StepOptions {
  bool average = false;                 // Divide the gradients by their weight first.
  bool clear = false;                   // Empty the gradient set in the same commit.
  std::optional<double> learning_rate;  // In place of the rule's, for this step.
};

struct Stepped {
  int64_t version = 0;
  Contributions applied;
};

// Stages one step. Frozen parameters and those with absent gradients keep their values and history.
absl::StatusOr<Stepped> StepOptimizer(Engine& engine, const OptimizerRef& optimizer,
                                      const GradientsRef& gradients, const StepOptions& options,
                                      Transaction& transaction);

}  // namespace gradwire

#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "core/engine/engine.h"
#include "core/engine/parameter_set.h"
#include "core/engine/transaction.h"
#include "core/engine/update_rule.h"

namespace gradwire {

// What an optimizer remembers of one parameter. The tensors have its compute type.
struct ParameterHistory {
  int64_t step_count = 0;
  absl::InlinedVector<BufferRef, 3> state;  // As the rule names it. Null reads as zeros.
  // Of a 16-bit parameter: its unrounded values, and the buffer that they were rounded to.
  BufferRef master;
  std::weak_ptr<const Buffer> rounded;

  // Once something else has replaced the parameter's buffer, the master no longer counts.
  bool HasMasterOf(const BufferRef& parameter) const {
    return master != nullptr && rounded.lock() == parameter;
  }
};

using OptimizerState = std::vector<ParameterHistory>;  // In the schema's order.

inline bool NeedsMaster(const TensorType& type) { return ComputeType(type.dtype) != type.dtype; }

// A rule for one parameter set, which it keeps alive. Steps are in optimizer_step.h.
class Optimizer : public Shared<OptimizerState> {
 public:
  static absl::StatusOr<std::shared_ptr<Optimizer>> Create(Engine& engine, ParametersRef parameters,
                                                           RuleDefinition definition,
                                                           CallStats& stats);

  Optimizer(ParametersRef parameters, UpdateRule rule, OptimizerState state)
      : Shared(std::move(state)), parameters_(std::move(parameters)), rule_(std::move(rule)) {}

  const ParametersRef& parameters() const { return parameters_; }
  const UpdateRule& rule() const { return rule_; }

 private:
  const ParametersRef parameters_;
  const UpdateRule rule_;
};

using OptimizerRef = std::shared_ptr<Optimizer>;

// A parameter's row in the table of a step.
TableRow RowOfStep(const UpdateRule& rule, const Schema& schema, int position,
                   const BufferRef& parameter, Entry gradient, const ParameterHistory& history);

// The state as a frozen set. For a float parameter `w` that has `w.step`, the rule's state so far,
// such as `w.exp_avg`, and for a 16-bit one `w.master`.
absl::StatusOr<ParametersRef> ReadState(Engine& engine, const OptimizerRef& optimizer,
                                        Transaction& transaction);
// Takes some or all of those tensors.
absl::Status WriteState(Engine& engine, const OptimizerRef& optimizer, const ParameterSet& tensors,
                        Transaction& transaction);

}  // namespace gradwire

// The optimizers' formulas, which follow PyTorch's.
#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/engine/host_numbers.h"
#include "core/engine/plan_key.h"
#include "core/graph/graph.h"

namespace gradwire {

// One parameter's step, in a graph. All the values have its compute type and its shape.
struct RuleValues {
  Value parameter;
  Value gradient;
  std::vector<Value> moments;  // Zeros before the first step.
};

// Gives the scalar that AddNumbers added at an index.
using RuleNumbers = absl::FunctionRef<Value(int index)>;

// Every rule has these members:
//   Check         refuses settings out of range
//   moment_count  says how many tensors of state a parameter has
//   AddToKey      adds whatever changes the graph that Apply builds
//   AddNumbers    adds the numbers of a parameter's `step`th step, counted from 1
//   Apply         replaces the parameter and its moments with their next values

struct Sgd {
  double learning_rate = 1e-3;
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;

  absl::Status Check() const;
  int moment_count() const { return momentum == 0 ? 0 : 1; }
  void AddToKey(PlanKey& key) const;
  void AddNumbers(int64_t step, HostNumbers& numbers) const;
  void Apply(RuleNumbers number, RuleValues& values) const;
};

struct AdamW {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 1e-2;

  absl::Status Check() const;
  static int moment_count() { return 2; }
  static void AddToKey(PlanKey& key);
  void AddNumbers(int64_t step, HostNumbers& numbers) const;
  static void Apply(RuleNumbers number, RuleValues& values);
};

using UpdateRule = std::variant<Sgd, AdamW>;

}  // namespace gradwire

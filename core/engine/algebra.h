// Expressions of whole sets, to a set or to numbers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine/any_set.h"
#include "core/engine/bound_expression.h"
#include "core/engine/engine.h"
#include "core/engine/tensors.h"
#include "core/engine/transaction.h"

namespace gradwire {

struct CombineOptions {
  // A set to overwrite. Nothing makes a new gradient set, or a new parameter set if no operand is a
  // gradient set.
  std::optional<AnySet> into;
  std::optional<double> weight;  // In place of the weight that the expression gives.
};

struct Combined {
  AnySet set;
  SetSnapshot state;  // What it holds once the transaction has committed.
};

absl::StatusOr<Combined> Combine(Engine& engine, const SetExpression& expression,
                                 const CombineOptions& options, Transaction& transaction);

struct MeasureOptions {
  Names outputs;  // None means the expression's result, under the name "result".
  bool per_parameter = false;
  ReplyBudget budget;
};

struct Measured {
  std::vector<FetchedTensor> tensors;  // Float64.
  std::vector<std::string> names;      // With `per_parameter`: what each tensor runs along.
};

absl::StatusOr<Measured> Measure(Engine& engine, const SetExpression& expression,
                                 const MeasureOptions& options, CallStats& stats);

}  // namespace gradwire

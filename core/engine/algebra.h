// Arithmetic on whole gradient sets. Each operation returns its result's set and what that will be
// the sum of. A result that overwrites an operand is staged in the transaction.
#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/engine/engine.h"
#include "core/engine/gradient_set.h"
#include "core/engine/transaction.h"

namespace gradwire {

inline constexpr int kMaxTerms = 1024;

struct Term {
  GradientsRef gradients;
  double factor = 1;
};

struct CombineOptions {
  GradientsRef into;             // An operand to overwrite. Null makes a new set.
  std::optional<double> weight;  // In place of the weight that the operation gives.
};

struct Combined {
  GradientsRef gradients;
  Contributions contributions;
};

// An entry that is absent in every term stays absent. One term keeps its weight; several add theirs
// if every factor is 1, and otherwise the result has none.
absl::StatusOr<Combined> Sum(Engine& engine, absl::Span<const Term> terms,
                             const CombineOptions& options, Transaction& transaction);

// Divides by the total weight. The result has weight 1.
absl::StatusOr<Combined> Mean(Engine& engine, const GradientsRef& gradients,
                              const CombineOptions& options, Transaction& transaction);

}  // namespace gradwire

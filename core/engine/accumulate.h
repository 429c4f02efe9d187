// Adds gradients to a set, outside the plan that computed them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/engine/engine.h"
#include "core/engine/gradient_set.h"
#include "core/sets/table.h"

namespace gradwire {

struct Addend {
  int position = 0;
  Cell cell;  // With no rest.
};

struct AddOptions {
  double factor = 1;
  // Whether repeated rows are added up at once and in a fixed order.
  bool deterministic = false;
};

// Adds each, times the factor, to the entry at its position. The positions are distinct.
absl::Status AddEntries(Engine& engine, const Schema& schema, absl::Span<const Addend> addends,
                        const AddOptions& options, std::vector<Entry>& entries, CallStats& stats);

// A gradient that was computed elsewhere. Its views are the caller's.
struct ForeignGradient {
  struct Tensor {
    absl::string_view name;
    TensorView values;
    std::optional<TensorView> rows;  // Which of the parameter's rows the values are.
  };

  ParametersRef parameters;  // May be null with `into`.
  std::vector<Tensor> tensors;
  Names absent;
  ParametersRef kept;  // Further entries under their parameters' names, or null.
  double weight = 1;
  std::optional<int64_t> version;  // Nothing means the present one.
  GradientsRef into;               // Null makes a new set.
};

struct Added {
  GradientsRef gradients;
  Contributions contributions;  // After the commit.
};

absl::StatusOr<Added> AddGradient(Engine& engine, const ForeignGradient& gradient,
                                  Transaction& transaction);

}  // namespace gradwire

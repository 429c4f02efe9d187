// Per-example gradients: the program is unrolled for a batch of one example, differentiated, and
// then computed for all the examples at once.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/autodiff/substitute.h"
#include "core/engine/unrolled_call.h"

namespace gradwire {

// Its methods may throw GraphError.
class Examples {
 public:
  // Gives the examples' tensors a first axis of 1 in `names`, which is then unrolled.
  static absl::StatusOr<Examples> Create(const BoundCall& bound, CallScope& names);

  // Each value for each example, along a new first axis. The values then read no single example.
  std::vector<Value> ForEach(absl::Span<const Value> values, UnrolledCall& unrolled) const;

  // Of each example, over all the batched gradients, in float64.
  Value Norms(absl::Span<const Value> gradients, Graph& graph) const;

  struct Privacy {
    std::optional<Value> clip_norm;  // Float64 scalars.
    std::optional<Value> noise_std;
  };
  // Adds up the examples of each batched gradient.
  std::vector<Value> Sums(absl::Span<const Value> gradients, Value norms, const Privacy& privacy,
                          UnrolledCall& unrolled) const;

 private:
  Examples() = default;

  absl::flat_hash_map<std::string, TensorType> whole_types_;  // By name.
  int64_t count_ = 0;
};

}  // namespace gradwire

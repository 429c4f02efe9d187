#pragma once

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/engine/bound_call.h"
#include "core/engine/unrolled_call.h"

namespace gradwire {

// Has a key for each tensor that the call differentiates by.
using GradientsById = absl::flat_hash_map<TensorId, std::optional<Value>>;

// What a call's backward pass gives, before any weighting. Nothing means absent.
struct CallGradients {
  std::vector<std::vector<std::optional<Value>>> targets;  // Each by position.
  std::vector<std::optional<Value>> inputs;
  GradientsById as_swept;  // The same by tensor. Replace leaves these alone.

  // All that aren't absent, and the means to replace them.
  std::vector<Value> Present() const;
  void Replace(absl::Span<const Value> present);
};

// One sweep, for everything that the call wants. May throw GraphError.
absl::StatusOr<CallGradients> Differentiate(const BoundCall& bound, UnrolledCall& unrolled);

}  // namespace gradwire

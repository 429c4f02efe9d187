#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine/bound_call.h"
#include "core/engine/unrolled_call.h"

namespace gradwire {

// What a call's backward pass gives, before any weighting. Nothing means absent.
struct CallGradients {
  std::vector<std::vector<std::optional<Value>>> targets;  // Each by position.
  std::vector<std::optional<Value>> inputs;

  // All that aren't absent, and the means to replace them.
  std::vector<Value> Present() const;
  void Replace(absl::Span<const Value> present);
};

// One sweep, for everything that the call wants. May throw GraphError.
absl::StatusOr<CallGradients> Differentiate(const BoundCall& bound, UnrolledCall& unrolled);

}  // namespace gradwire

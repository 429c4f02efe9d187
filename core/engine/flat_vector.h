// A set as one vector: its float entries in the set's order, each row-major, with zeros for an
// absent one. The vector is float64 if any entry is, and else float32. No names means all.
#pragma once

#include <cstdint>
#include <variant>

#include "absl/status/statusor.h"
#include "core/engine/any_set.h"
#include "core/engine/call.h"
#include "core/engine/engine.h"

namespace gradwire {

// Delivers one tensor, named "vector".
absl::StatusOr<Delivered> Flatten(Engine& engine, const SetSnapshot& set, const Names& names,
                                  Destination destination, ReplyBudget budget, CallStats& stats);

struct FlatVector {
  TensorType type;
  Argument values;
};

// A new gradient set of weight 1.
absl::StatusOr<GradientsRef> UnflattenGradients(Engine& engine, const ParametersRef& parameters,
                                                const Names& names, const FlatVector& vector,
                                                CallStats& stats);
// Stages the parameters' new values, and returns their new version.
absl::StatusOr<int64_t> UnflattenParameters(Engine& engine, const ParametersRef& parameters,
                                            const Names& names, const FlatVector& vector,
                                            Transaction& transaction);

}  // namespace gradwire

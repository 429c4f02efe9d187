#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/engine/engine.h"
#include "core/engine/plan_key.h"

namespace gradwire {

// Returns the outputs of the graph that it fills.
using BuildGraph = absl::FunctionRef<std::vector<Value>(Graph& graph)>;

// Runs a graph that rearranges many tensors, in a few launches. It is built once for each key.
absl::StatusOr<std::vector<Result>> RunCopies(Engine& engine, const PlanKey& key, BuildGraph build,
                                              absl::Span<const Argument> arguments,
                                              absl::Span<const Residence> residences,
                                              CallStats& stats);

}  // namespace gradwire

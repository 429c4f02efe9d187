#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/compiler/plan.h"
#include "core/graph/graph.h"

namespace gradwire {

// What a device asks of the compiler.
struct CompileOptions {
  // One worker reduces a whole row. With fewer rows than this, very long ones are laid out as
  // columns instead, so that all the workers share them.
  int64_t min_parallel_rows = 0;
};

// Simplifies, fuses and plans memory, in time about linear in the graph's size. The plan has all
// the graph's inputs, in their order.
absl::StatusOr<Plan> Compile(const Graph& graph, absl::Span<const Value> outputs,
                             const CompileOptions& options = {});

}  // namespace gradwire

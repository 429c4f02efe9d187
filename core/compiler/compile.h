#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/compiler/plan.h"
#include "core/graph/graph.h"

namespace gradwire {

// What a device and a caller ask of the compiler.
struct CompileOptions {
  // One worker reduces a whole row. With fewer rows than this, very long ones are laid out as
  // columns instead, so that all the workers share them.
  int64_t min_parallel_rows = 0;
  // Whether the device takes a StridedMatmul, for which no float32 factor needs to be copied.
  bool has_strided_matmul = false;
  // Whether a MatmulCall may have `narrow_factors`.
  bool has_narrow_matmul = false;
  // For graphs that do the same to many tensors: kernels that don't depend on one another share a
  // launch, so that the number of launches doesn't grow with the number of tensors.
  bool batches_kernels = false;
  // Outputs that are written into an input, and come back empty. Each is a scatter-add whose base
  // is an input that nothing else reads. The write can't be undone, so the graph must hold nothing
  // that can fail: no index check and no matmul. INTERNAL otherwise.
  std::vector<int> in_place_outputs;
};

// Simplifies, fuses and plans memory, in time about linear in the graph's size. The plan has all
// the graph's inputs, in their order.
absl::StatusOr<Plan> Compile(const Graph& graph, absl::Span<const Value> outputs,
                             const CompileOptions& options = {});

}  // namespace gradwire

#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine/jacobian_outline.h"
#include "core/engine/pattern_check.h"

namespace gradwire {

// What a plan depends on besides its function. A pattern's contents are arguments, not part of it.
struct JacobianTask {
  sparsity::Side side = sparsity::Side::kColumns;
  int64_t color_count = 0;              // In a dense matrix, each line has a color of its own.
  std::vector<TensorType> table_types;  // A Compression's. None for a dense matrix.
  PatternCheck check = PatternCheck::kNone;
  TensorType values_type;  // The whole matrix, or a vector of its entries.
  int64_t chunk_size = 0;
};

// Derivatives along all the colors, in as few passes as fit in memory, and then the matrix.
// Immutable.
//
// `pass` takes the function's arguments, the number of its first color as an int64, and the tables.
// It gives the call's outputs, and then the results if it is the only one, or else a chunk. `join`
// takes the tables and all the chunks, and gives the results.
//
// The results are the values and, if the pattern is checked, an int64: the first row that it fails
// in (column, for colored rows), or the number of those.
struct JacobianPlan {
  // From the engine's cache.
  static absl::StatusOr<std::shared_ptr<const JacobianPlan>> Get(
      Engine& engine, const BoundCall& bound, const JacobianRequest& request,
      const JacobianOutline& outline, const JacobianTask& task, CallStats& stats);

  int64_t footprint_bytes() const {
    return pass->footprint_bytes() + (join == nullptr ? 0 : join->footprint_bytes());
  }

  std::unique_ptr<Executable> pass;
  std::unique_ptr<Executable> join;  // Null with one pass.
  int64_t pass_count = 1;
  int64_t chunk_size = 1;
};

}  // namespace gradwire

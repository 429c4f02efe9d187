#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine/jacobian_outline.h"
#include "core/sparsity/pattern.h"

namespace gradwire {

// A sparse Jacobian's pattern, its coloring, and the way back from the sums of its colors.
// Immutable.
struct Compression {
  // The integer vectors on the device. The last three have an element for each entry, in the order
  // of the request's form. Rows and columns are empty unless they were asked for.
  enum Table : uint8_t { kColors, kPositions, kRows, kColumns };

  // From the engine's cache, whose key has the contents of all that the pattern depends on.
  // `arguments` are those of the outline's function.
  static absl::StatusOr<std::shared_ptr<const Compression>> Get(
      Engine& engine, const JacobianOutline& outline, const JacobianRequest& request,
      absl::Span<const Argument> arguments, bool with_coordinates, CallStats& stats);

  int64_t footprint_bytes() const;

  sparsity::Pattern pattern;  // Of the transpose, for CSC.
  std::string id;             // Equal for equal patterns in the same form, across restarts too.
  sparsity::Side side = sparsity::Side::kColumns;
  int64_t color_count = 0;
  std::vector<TensorType> table_types;
  std::vector<BufferRef> tables;
};

}  // namespace gradwire

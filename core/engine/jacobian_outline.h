#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine/jacobian_function.h"

namespace gradwire {

// What is known of a Jacobian before any value is: its size, and how to find its pattern.
// Immutable.
struct JacobianOutline {
  // The executable gives the detector's guides from the function's sources.
  struct Detection {
    sparsity::Detector detector;
    std::unique_ptr<Executable> guides;  // Null if there are none.
    bool varies = false;                 // Whether any depends on the call's values.
  };

  // From the engine's cache.
  static absl::StatusOr<std::shared_ptr<const JacobianOutline>> Get(Engine& engine,
                                                                    const BoundCall& bound,
                                                                    const JacobianRequest& request,
                                                                    CallStats& stats);

  int64_t row_count() const { return function.result.element_count(); }
  int64_t column_count() const { return function.column_count; }
  DType dtype() const { return function.result.dtype(); }
  int64_t footprint_bytes() const;

  PlanKey key;  // The function's.
  JacobianFunction function;
  std::optional<Detection> detection;  // For a sparse matrix whose pattern isn't given.
};

}  // namespace gradwire

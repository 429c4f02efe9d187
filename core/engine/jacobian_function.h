#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine/bound_call.h"
#include "core/engine/jacobian.h"
#include "core/engine/unrolled_call.h"
#include "core/sparsity/detector.h"

namespace gradwire {

// A call as a function from one vector to another, whose Jacobian is the matrix asked for. For a
// Hessian it is the gradient. Its methods may throw GraphError.
struct JacobianFunction {
  static absl::StatusOr<JacobianFunction> Create(const BoundCall& bound,
                                                 const JacobianRequest& request);
  // Equal for calls with the same function.
  static PlanKey Key(const BoundCall& bound, const JacobianRequest& request);

  // The Jacobian times a vector, and a vector times the Jacobian. All have the result's dtype.
  Value TimesColumn(Value tangent) const;
  Value RowTimes(Value cotangent) const;

  UnrolledCall unrolled;
  std::vector<Schema::Entry> variables;
  std::vector<sparsity::Variable> read_variables;  // Those that the graph reads.
  int64_t column_count = 0;
  Value result;  // A vector: float64 if the output or a variable is, and otherwise float32.
};

}  // namespace gradwire

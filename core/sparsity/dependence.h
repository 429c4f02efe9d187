// A rule for each primitive: from the columns that its operands' elements depend on, those that its
// own elements do.
#pragma once

#include <memory>
#include <vector>

#include "absl/types/span.h"
#include "core/graph/graph.h"
#include "core/sparsity/column_sets.h"

namespace gradwire::sparsity {

// A set for each element of a value, in row-major order. Null if all are empty.
using Dependence = std::shared_ptr<const std::vector<SetId>>;

// At least one of `operands` is not null. `guide` is the index of a gather or a scatter. For other
// primitives it may be null, or bools: a select's condition, or where the factor of a product that
// depends on nothing is other than zero. May throw GraphError.
Dependence DependenceOf(Value value, absl::Span<const Dependence> operands, const HostTensor* guide,
                        ColumnSets& sets);

}  // namespace gradwire::sparsity

#pragma once

#include "absl/types/span.h"
#include "core/graph/graph.h"

namespace gradwire {

// Adds the elementwise `node` over `operands` of its own shape, or something cheaper that gives the
// same values: constants are folded and identities dropped. Only a cotangent may change: by a
// rounding, or in the sign of a zero.
Value AddFolded(Node node, absl::Span<const Value> operands);

}  // namespace gradwire

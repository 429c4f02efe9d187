#pragma once

#include "absl/types/span.h"
#include "core/graph/graph.h"

namespace gradwire {

// Adds the elementwise `node` over `operands` of its own shape, or something cheaper that gives the
// same values: constants are folded and identities dropped. Only the sign of a zero cotangent may
// change.
Value AddFolded(Node node, absl::Span<const Value> operands);

}  // namespace gradwire

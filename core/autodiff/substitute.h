#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "core/graph/graph.h"

namespace gradwire {

// Other values for some nodes of a graph.
using Replacements = absl::flat_hash_map<NodeId, Value>;

// `outputs`, computed from the replacements, which have their nodes' types.
std::vector<Value> Substitute(absl::Span<const Value> outputs, Replacements replacements);

// The node `y` over other operands, which `value_of` gives. A copy stays a hook, but no checkpoint.
Value WithOperands(Value y, absl::FunctionRef<Value(NodeId)> value_of);

}  // namespace gradwire

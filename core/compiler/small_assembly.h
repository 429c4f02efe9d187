// An assembly is stored, but a broadcast is not, nor a cheap function of broadcasts. So it is
// better to assemble what they are made from. A Jacobian's seeds are such, and a stencil rolls
// them.
#pragma once

#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "core/compiler/views.h"

namespace gradwire {

using AddElementwise = absl::FunctionRef<Value(const Node& node, absl::Span<const Value> operands)>;

// The value of `assembly`, from assemblies of a fraction of its size. Its pieces are in a
// simplified graph, which `add` keeps so.
std::optional<Value> FromSmallAssemblies(Value assembly, ViewTable& views, AddElementwise add);

}  // namespace gradwire

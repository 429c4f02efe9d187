#pragma once

#include <vector>

#include "absl/types/span.h"
#include "core/onnx/operators/operation.h"

namespace gradwire::onnx {

// A node's results, by the same rule that adds it to a graph. All the operands whose contents it
// reads are known. The work counts against the context's budget. Throws GraphError.
std::vector<HostTensor> EvaluateOnHost(const ModelNode& node,
                                       absl::Span<const Operand* const> operands, const Mode& mode,
                                       language::Context& context);

}  // namespace gradwire::onnx

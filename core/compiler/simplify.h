#pragma once

#include <memory>
#include <vector>

#include "absl/types/span.h"
#include "core/compiler/compile.h"
#include "core/graph/graph.h"

namespace gradwire {

struct SimplifiedGraph {
  std::unique_ptr<Graph> graph;
  std::vector<Value> outputs;
};

// Rebuilds what `outputs` need, with the same inputs, in a cheaper form that fusion can rely on:
//  - work on a broadcast is done before the broadcast, and constants are folded;
//  - only outputs are empty, and no reduction is over an axis of size 1;
//  - nodes are computed in the order in which their operands lie in memory;
//  - each operand has a plain stride for each axis, except an assembly's pieces, and each matmul's
//    suits BLAS or a StridedMatmul. A kCopy node stands wherever a view couldn't.
// A scatter into one of `written_inputs` keeps that base. May throw GraphError.
SimplifiedGraph Simplify(const Graph& graph, absl::Span<const Value> outputs,
                         absl::Span<const int> written_inputs, const CompileOptions& options);

}  // namespace gradwire

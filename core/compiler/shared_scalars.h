#pragma once

#include <vector>

#include "absl/types/span.h"
#include "core/compiler/tasks.h"

namespace gradwire {

// Sets `is_shared` on the lazy scalars from which many unrelated computations branch off, such as
// a clipping factor. `copies` are the tasks that copy a value to an output.
//
// A tensor of one element looks like any other scalar. Left alone, the first few would join the
// shared scalar's kernel and the rest would wait a stage, so stages would depend on their number.
void MarkSharedScalars(const Graph& graph, absl::Span<const Task> copies,
                       std::vector<NodeFacts>& facts);

}  // namespace gradwire

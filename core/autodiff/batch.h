#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "core/autodiff/lineage.h"
#include "core/autodiff/substitute.h"
#include "core/graph/graph.h"

namespace gradwire {

// Computes `outputs` for `size` values of the replaced nodes at once. The replacements and the
// results have a new first axis of that size. What depends on no replacement is computed once.
// Hooks and checkpoints are dropped, so differentiate first. May throw GraphError.
std::vector<Value> Batch(absl::Span<const Value> outputs, Replacements replacements, int64_t size,
                         Lineage* lineage = nullptr);

// `shape`, after a new first axis.
inline Shape Batched(Shape shape, int64_t size) {
  shape.insert(shape.begin(), size);
  return shape;
}

}  // namespace gradwire

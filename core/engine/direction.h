#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/autodiff/forward.h"
#include "core/autodiff/substitute.h"
#include "core/engine/unrolled_call.h"

namespace gradwire {

// A call's tangents in its graph. Its methods may throw GraphError.
class DirectionInGraph {
 public:
  // Checks the tangents against the tensors that they are of, and adds them as inputs.
  static absl::StatusOr<DirectionInGraph> Create(const Direction& direction,
                                                 UnrolledCall& unrolled);

  // The derivatives of float values along it, with zeros where it has no effect. A batch of
  // directions gives each a new first axis.
  std::vector<Value> DerivativesOf(absl::Span<const Value> values) const;

 private:
  DirectionInGraph() = default;

  absl::Status Check(const Tangent& tangent, const TensorType& of, bool is_batch);

  std::vector<Seed> seeds_;
  std::optional<int64_t> batch_size_;
  Replacements batches_;  // For the seeds' tangents.
  Lineage* lineage_ = nullptr;
};

}  // namespace gradwire

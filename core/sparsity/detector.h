#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/graph/graph.h"
#include "core/sparsity/pattern.h"

namespace gradwire::sparsity {

// A float input of a graph, whose elements are columns of a Jacobian.
struct Variable {
  Value value;
  int64_t first_column = 0;
};

// A value that a pattern depends on: an index, or a mask made from indices and constants alone.
struct Guide {
  Value value;
  bool varies = false;  // Whether it depends on the graph's inputs.
};

// Finds the pattern of a Jacobian by following, for each element, the columns that it depends on.
// The pattern holds for all inputs that give the same guides, so it has both sides of a select on
// data, and the entries that merely happen to be zero. The graph must outlive it. Thread-safe.
class Detector {
 public:
  // The rows are the elements of `output`. Adds the guides to its graph, and may throw GraphError.
  static absl::StatusOr<Detector> Create(Value output, std::vector<Variable> variables,
                                         int64_t column_count);

  const std::vector<Guide>& guides() const { return guides_; }

  // Takes the value of each guide. The time is linear in the entries of the patterns of the values
  // on the way to the output, apart from sorting.
  absl::StatusOr<Pattern> Detect(absl::Span<const HostTensor> guides) const;

 private:
  static constexpr int kNoGuide = -1;

  struct Step {
    Value value;
    int guide = kNoGuide;
  };

  Detector(Value output, std::vector<Variable> variables, int32_t column_count)
      : output_(output), variables_(std::move(variables)), column_count_(column_count) {}

  absl::StatusOr<Pattern> Follow(absl::Span<const HostTensor> guides) const;

  Value output_;
  std::vector<Variable> variables_;
  int32_t column_count_;
  std::vector<Guide> guides_;
  std::vector<Step> steps_;  // The nodes between the variables and the output, in order.
};

}  // namespace gradwire::sparsity

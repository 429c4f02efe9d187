// Graphs that do the same to each parameter of a set, as its algebra and optimizers do.
#pragma once

#include <memory>
#include <vector>

#include "core/compiler/compile.h"
#include "tests/support/tensors.h"

namespace gradwire::test {

struct SetGraph {
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  std::vector<HostTensor> inputs;
  std::vector<Value> outputs;
  std::vector<int> in_place_outputs;

  // Adds an input with this value.
  Value Input(HostTensor tensor);
  absl::StatusOr<Plan> CompileInBatches(CompileOptions options = {}) const;
};

// `count` parameters, which take these types in turn.
std::vector<TensorType> Cycle(const std::vector<TensorType>& types, int count);

// The new parameters and moments, after gradients were clipped by their global norm.
SetGraph ClippedAdam(const std::vector<TensorType>& parameters);
// The parameters after a step whose length depends on each one's norm and its gradient's.
SetGraph Lars(const std::vector<TensorType>& parameters);
// Each parameter over its sums along the first axis and along the last.
SetGraph Factored(const std::vector<TensorType>& parameters);
// A vector of the parameters' norms, and their largest element.
SetGraph Measures(const std::vector<TensorType>& parameters);
// The products of three sets, each laid end to end as a row of one matrix.
SetGraph Gram(const std::vector<TensorType>& parameters);
// Steps in place on three rows of each parameter, of which two are the same. Output i is written
// into input i. The parameters are float32 or float64, and have rows.
SetGraph SparseSgd(const std::vector<TensorType>& parameters);

}  // namespace gradwire::test

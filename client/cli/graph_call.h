// The graph and the bindings of a command that runs one.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/invocation.h"
#include "gradwire/graph.h"

namespace gradwire::client {

// A tensor to differentiate by.
struct Variable {
  // As the graph sees it.
  std::string name;
  // For one of a set: which of GraphCall::targets that is, and its name there.
  std::optional<size_t> target;
  std::string own_name;
};

struct GraphCall {
  // With the first of `run.outputs` as the output.
  GradientOptions gradient_options() const;

  Graph graph;
  // The tensors among `variables` that go with the call, and all other bindings.
  Bindings params;
  Bindings inputs;
  // In the order of --wrt.
  std::vector<Variable> variables;
  std::vector<Target> targets;
  RunOptions run;
  std::optional<Tensor> cotangent;
};

struct CallKind {
  bool differentiates = false;
  bool allows_shapes = false;
};

absl::StatusOr<GraphCall> PrepareCall(Invocation& invocation, CallKind kind);

}  // namespace gradwire::client

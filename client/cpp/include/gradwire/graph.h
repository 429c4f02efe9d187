// Graphs, and the calls that run them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "gradwire/handle.h"
#include "gradwire/sets.h"
#include "gradwire/tensor.h"

namespace gradwire::client {

// Gives values to free names of a graph.
struct Binding {
  // Each tensor of the set, under its own name.
  Binding(Parameters parameters) : value(std::move(parameters)) {}
  // The same, as `prefix.name`.
  Binding(std::string prefix, Parameters parameters)
      : name(std::move(prefix)), value(std::move(parameters)) {}
  // A tensor sent with the call. It may take the place of a bound parameter only if it overrides.
  Binding(std::string input_name, Tensor tensor, bool may_override = false)
      : name(std::move(input_name)), value(std::move(tensor)), overrides(may_override) {}

  std::string name;
  std::variant<Parameters, Tensor> value;
  bool overrides = false;
};

// Written as `params`, `{{"x", x}}` or `{online, {"target", target}, {"x", x}}`.
struct Bindings {
  Bindings() = default;
  Bindings(Parameters parameters) : list{std::move(parameters)} {}
  Bindings(std::initializer_list<Binding> bindings) : list(bindings) {}
  Bindings(const NamedTensors& tensors) {
    for (const auto& [name, tensor] : tensors) list.emplace_back(name, tensor);
  }

  std::vector<Binding> list;
};

// Overwrites the frozen tensor `name` of a bound set with a variable, if the call succeeds.
struct Update {
  Parameters parameters;
  std::string name;
  std::string output;
};

struct RunOptions {
  // Variables to return. Evaluate's default is `loss`, or else the graph's last variable.
  Names outputs;
  // Variables to leave on the device, in RunResult::kept.
  Names keep;
  std::vector<Update> updates;
  Constants constants;
  // Of the graph's random numbers. Unset, the server draws one.
  std::optional<int64_t> seed;
  // Asks a GPU for the same bits every time, even where that is slower.
  bool deterministic = false;
  RequestId request_id;
};

struct RunResult {
  TensorMap outputs;
  std::optional<Parameters> kept;
  // The version that the call saw of each bound set, in order.
  std::vector<int64_t> versions;
  // Unset if the graph draws no random numbers.
  std::optional<int64_t> seed;
  Stats stats;
};

// Asks for the gradient by one bound set. The last three fields are as in GradientOptions.
struct Target {
  Parameters parameters;
  // Empty means all its trainable tensors.
  Names names;
  std::optional<GradientSet> into;
  std::optional<double> weight;
  std::string weight_output;
};

struct GradientOptions {
  // The variable to differentiate. Empty means `loss`, or else the graph's last variable.
  std::string output;
  // Needed where the output has more than one element.
  std::optional<Tensor> cotangent;
  // The call adds weight * gradient to this set, and the weight to its total.
  std::optional<GradientSet> into;
  // Unset means 1.
  std::optional<double> weight;
  // A variable to use as the weight, in place of a number.
  std::string weight_output;
  // Chooses the sets to differentiate by, each with its own accumulator and weight. The three
  // fields above must then be unset.
  std::vector<Target> targets;
  RunOptions run;
};

struct GradientResult : RunResult {
  // One for each set differentiated by, in order.
  std::vector<GradientSet> grads;
  // By the inline tensors among `params`.
  GradientMap input_grads;
};

// A parsed program in the graph language.
class Graph : public Handle {
 public:
  explicit Graph(Handle handle) : Handle(std::move(handle)) {}

  absl::StatusOr<RunResult> Evaluate(const Bindings& params, const Bindings& inputs = {},
                                     const RunOptions& options = {}) const;

  // Differentiates by everything in `params` and nothing in `inputs`, in one backward pass. The
  // output's value is among the result's outputs. Returns once the device has finished.
  absl::StatusOr<GradientResult> Gradient(const Bindings& params, const Bindings& inputs = {},
                                          const GradientOptions& options = {}) const;
};

}  // namespace gradwire::client

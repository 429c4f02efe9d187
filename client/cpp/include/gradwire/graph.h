// Graphs, and the calls that run them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "gradwire/direction.h"
#include "gradwire/handle.h"
#include "gradwire/jacobian.h"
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
  // Lets a GPU's float32 matmuls round their factors to 11 bits, for its tensor cores.
  bool allow_tf32 = false;
  // A NaN or an infinity in a result fails the call with kNonFiniteValue and the line that made it.
  bool check_finite = false;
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
  // The same on the device: a set that holds it under the output's name, or holds nothing else.
  std::optional<Set> cotangent_set;
  // The call adds weight * gradient to this set, and the weight to its total.
  std::optional<GradientSet> into;
  // Unset means 1.
  std::optional<double> weight;
  // A variable to use as the weight, in place of a number.
  std::string weight_output;
  // Chooses the sets to differentiate by, each with its own accumulator and weight. The three
  // fields above must then be unset.
  std::vector<Target> targets;
  // Bound names to differentiate by, frozen ones such as kept outputs too, whose gradients stay on
  // the device, in GradientResult::kept_grads.
  Names keep_grads;
  RunOptions run;
};

struct GradientResult : RunResult {
  // One for each set differentiated by, in order.
  std::vector<GradientSet> grads;
  // By the inline tensors among `params`.
  GradientMap input_grads;
  // Unset if all of `keep_grads` are absent.
  std::optional<Parameters> kept_grads;
  // From a batch of directions, in place of `grads`.
  std::vector<GradientMap> batched_grads;
  // From PerExample: the norm of each example's gradient before clipping, in float64.
  std::optional<Tensor> norms;
};

struct JvpResult : RunResult {
  // The derivatives of `outputs` and of `kept`. That of an integer or a bool is absent.
  GradientMap tangents;
  std::optional<Parameters> kept_tangents;
};

struct Examples {
  // The bound tensors whose first axis is of examples. Empty means the inline ones of `inputs`.
  Names names;
  // Each example's gradient is scaled down to at most this norm.
  std::optional<double> clip_norm;
  // Of normal noise, drawn from the call's seed, that each element of the sum gets.
  double noise_std = 0;
};

// A forward pass that is kept. It holds the parameters as they were then, whatever steps follow.
class Tape : public Handle {
 public:
  // As Graph::Gradient, by the forward pass's `params`, and by default from its first output. It
  // may be repeated.
  absl::StatusOr<GradientResult> Backward(const GradientOptions& options = {}) const;

 private:
  friend struct Differentiation;
  friend struct Evaluation;

  Tape(Handle handle, Bindings params, size_t set_count)
      : Handle(std::move(handle)), params_(std::move(params)), set_count_(set_count) {}

  Bindings params_;
  size_t set_count_;
};

struct ForwardResult : RunResult {
  Tape tape;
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

  // As Evaluate, with the outputs' derivatives along `direction`.
  absl::StatusOr<JvpResult> Jvp(const Bindings& params, const Bindings& inputs,
                                const Direction& direction, const RunOptions& options = {}) const;

  // As Gradient, with each gradient replaced by its derivative along `direction`.
  absl::StatusOr<GradientResult> Hvp(const Bindings& params, const Bindings& inputs,
                                     const Direction& direction,
                                     const GradientOptions& options = {}) const;

  // As Evaluate, but keeps on the device what Tape::Backward needs.
  absl::StatusOr<ForwardResult> Forward(const Bindings& params, const Bindings& inputs = {},
                                        const RunOptions& options = {}) const;

  // The sum of single examples' gradients, by the sets of `params`, from one batched pass. The
  // graph sees each example as a batch of one, outputs get a first axis of examples, and the weight
  // counts once for each example.
  absl::StatusOr<GradientResult> PerExample(const Bindings& params, const Bindings& inputs,
                                            const Examples& examples = {},
                                            const GradientOptions& options = {}) const;

  // A row for each element of the output, and a column for each of what it is differentiated by.
  absl::StatusOr<JacobianResult> Jacobian(const Bindings& params, const Bindings& inputs = {},
                                          const JacobianOptions& options = {}) const;
  // The Jacobian of the gradient of an output with one element.
  absl::StatusOr<JacobianResult> Hessian(const Bindings& params, const Bindings& inputs = {},
                                         const JacobianOptions& options = {}) const;
};

}  // namespace gradwire::client

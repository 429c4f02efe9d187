// What a computing call asks for, and what it gets. A call's views and names are the caller's, and
// must last until it returns.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/engine/engine.h"
#include "core/engine/gradient_set.h"
#include "core/engine/parameter_set.h"
#include "core/engine/tensors.h"
#include "core/language/program.h"

namespace gradwire {

struct Binding {
  ParametersRef parameters;
  absl::string_view prefix;  // With "target", `w` is bound as `target.w`.
};

struct InlineInput {
  absl::string_view name;
  TensorView tensor;
  bool overrides = false;  // Whether it may hide a bound parameter.
};

enum class Destination : uint8_t { kFetch, kKeep, kDrop };

struct OutputRequest {
  absl::string_view name;
  Destination destination = Destination::kFetch;
};

// Overwrites the frozen tensor `name` of a bound set with a variable.
struct UpdateRequest {
  ParametersRef parameters;
  absl::string_view name;
  absl::string_view output;
};

// Nothing (which means 1), a number, or the name of a variable with one element.
using Weight = std::variant<std::monostate, double, absl::string_view>;

// The gradient by one bound set.
struct GradientTarget {
  ParametersRef parameters;
  Names names;        // None means all.
  GradientsRef into;  // An accumulator, or null for a new set.
  Weight weight;
  Destination destination = Destination::kKeep;  // Must be kKeep with `into`.
};

// Makes the gradient a sum over examples, each of which the graph sees as a batch of one.
struct PerExample {
  Names inputs;  // The bound tensors whose first axis is of examples.
  std::optional<double> clip_norm;
  double noise_std = 0;
};

struct BackwardPass {
  absl::string_view output;
  std::optional<TensorView> cotangent;  // Needed unless the output has one element.
  std::vector<GradientTarget> targets;
  std::vector<OutputRequest> inputs;  // Gradients by inline inputs.
  std::optional<PerExample> per_example;
};

struct Tangent {
  std::string name;  // Of a bound tensor.
  TensorView tensor;
};

// Asks for the derivatives of the gradients along it, or with no backward pass, of the outputs.
struct Direction {
  std::vector<Tangent> tangents;
  bool is_batch = false;  // Whether each has a first axis of several directions.
};

// Whether a plan of `graph` depends on the input's bytes, and not just on its type.
inline bool DecidesShape(const ParsedGraph& graph, const InlineInput& input) {
  return graph.program->model().deciding_inputs.contains(input.name);
}

// What such a plan is given of them: none where there are too many, which unrolling refuses.
inline absl::string_view DecidingBytes(const InlineInput& input) {
  return std::ssize(input.tensor.bytes) <= kMaxDecidingBytes ? input.tensor.bytes : "";
}

struct Tape;
using TapeRef = std::shared_ptr<const Tape>;

struct Call {
  GraphRef graph;
  std::vector<Binding> bindings;
  std::vector<InlineInput> inputs;
  std::map<std::string, Constant> constants;
  std::optional<int64_t> seed;  // Drawn if the graph needs one and there is none.
  LoadOptions arithmetic;
  TapeRef tape;  // Where all of the above are from, if from one.

  std::vector<OutputRequest> outputs;
  std::vector<UpdateRequest> updates;
  std::optional<BackwardPass> backward;
  std::optional<Direction> direction;
  bool records_tape = false;
  bool checks_finite = false;  // Whether a NaN or an infinity in a result fails the call.
  ReplyBudget budget;
};

// The answers to a list of OutputRequests, in its order.
struct Delivered {
  std::vector<FetchedTensor> fetched;
  std::vector<DeviceTensor> kept;  // Without absent gradients.
};

struct TargetResult {
  GradientsRef gradients;              // The accumulator or the kept set, if any.
  std::vector<FetchedTensor> fetched;  // With kFetch: one for each parameter.
  Contributions contributions;
};

struct CallResult {
  Delivered outputs;
  std::vector<TargetResult> targets;
  Delivered input_gradients;
  Delivered output_tangents;
  std::optional<HostTensor> example_norms;
  TapeRef tape;
  std::vector<int64_t> versions;  // Of each binding.
  std::optional<int64_t> seed;    // Where the graph draws random numbers.
};

}  // namespace gradwire

// One run of a graph, as a call of its own or a step of a pipeline would make it.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/connection.h"
#include "gradwire/graph.h"

namespace gradwire::v1 {
class ComputeGradientRequest;
class ComputeGradientResponse;
class EvaluateRequest;
class EvaluateResponse;
}  // namespace gradwire::v1

namespace gradwire::client {

// A string is a graph's text.
using Program = std::variant<Graph, Tape, std::string>;

struct Run {
  Run(Program what, const Bindings& params, const Bindings& inputs, RunOptions run_options);

  Program program;
  Bindings bindings;
  // How many of the call's sets the caller bound. One that is sent ahead follows them.
  size_t set_count = 0;
  RunOptions options;
  std::optional<Direction> direction;
};

// An EvaluateRequest.
struct Evaluation : Run {
  using Response = v1::EvaluateResponse;
  struct Result : JvpResult {
    ForwardResult WithTape() && {
      Tape recorded = std::move(tape).value();
      return {std::move(*this), std::move(recorded)};
    }

    std::optional<Tape> tape;
  };

  using Run::Run;
  static Evaluation OfJvp(const Graph& graph, const Bindings& params, const Bindings& inputs,
                          const Direction& direction, const RunOptions& options);
  static Evaluation OfTape(const Graph& graph, const Bindings& params, const Bindings& inputs,
                           const RunOptions& options);

  Effect effect() const;
  absl::StatusOr<v1::EvaluateRequest> Request() const;
  Result Take(Connection& connection, v1::EvaluateResponse& response) const;
  Tape MakeTape(Handle handle) const;

  // If the run records a tape, what that will differentiate by.
  std::optional<Bindings> tape_params;
};

// A ComputeGradientRequest.
struct Differentiation : Run {
  using Response = v1::ComputeGradientResponse;
  using Result = GradientResult;

  Differentiation(Program what, const Bindings& params, const Bindings& inputs,
                  const GradientOptions& gradient_options);
  static Differentiation OfHvp(const Graph& graph, const Bindings& params, const Bindings& inputs,
                               const Direction& direction, const GradientOptions& options);
  static Differentiation OfExamples(const Graph& graph, const Bindings& params,
                                    const Bindings& inputs, Examples examples,
                                    const GradientOptions& options);
  static Differentiation OfTape(const Tape& tape, const GradientOptions& options);

  bool is_batch() const { return direction && direction->is_batch; }
  Effect effect() const;
  absl::Status Check() const;
  absl::StatusOr<v1::ComputeGradientRequest> Request() const;
  Result Take(Connection& connection, v1::ComputeGradientResponse& response) const;

  GradientOptions gradient;  // Run::options and `targets` stand for its own.
  std::vector<Target> targets;
  Names by_inputs;
  std::optional<Examples> examples;
};

}  // namespace gradwire::client

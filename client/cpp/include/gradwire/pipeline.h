// Calls that travel together: Client::Batch and Client::Stream.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gradwire/algebra.h"
#include "gradwire/graph.h"
#include "gradwire/optimizer.h"
#include "gradwire/sets.h"

namespace gradwire::client {

class StepQueue;

// The result of a step. It may outlive its pipeline.
template <typename Result>
class Pending {
 public:
  explicit Pending(std::function<absl::StatusOr<Result>()> get) : get_(std::move(get)) {}

  // Waits for the step, which in a batch sends the steps so far. If it wasn't done, this is the
  // failure that ended the pipeline.
  absl::StatusOr<Result> Get() const { return get_(); }

 private:
  std::function<absl::StatusOr<Result>()> get_;
};

// These have the result's handles ahead of time.
struct PendingRun : Pending<RunResult> {
  std::optional<Parameters> kept;
};

struct PendingGradient : Pending<GradientResult> {
  std::optional<Parameters> kept;
  std::vector<GradientSet> grads;
  std::optional<Parameters> kept_grads;
};

struct PendingJvp : Pending<JvpResult> {
  std::optional<Parameters> kept;
  std::optional<Parameters> kept_tangents;
};

struct PendingForward : Pending<ForwardResult> {
  std::optional<Parameters> kept;
  Tape tape;
};

// Steps that run in order, up to the first that fails: the earlier ones stay done, and no later one
// runs. Each means what the call of its name means on its own, and happens once.
//
// Later steps can use a step's handles at once, and other calls can once that step is done. For one
// thread at a time, its Pending results included.
class Pipeline {
 public:
  explicit Pipeline(std::shared_ptr<StepQueue> queue) : queue_(std::move(queue)) {}
  Pipeline(Pipeline&&) = default;
  // Gives up the steps that weren't waited for. A batch's never run, and a stream's may.
  ~Pipeline();

  PendingRun Evaluate(const Graph& graph, const Bindings& params, const Bindings& inputs = {},
                      const RunOptions& options = {});
  PendingGradient Gradient(const Graph& graph, const Bindings& params, const Bindings& inputs = {},
                           const GradientOptions& options = {});
  PendingJvp Jvp(const Graph& graph, const Bindings& params, const Bindings& inputs,
                 const Direction& direction, const RunOptions& options = {});
  PendingGradient Hvp(const Graph& graph, const Bindings& params, const Bindings& inputs,
                      const Direction& direction, const GradientOptions& options = {});
  PendingForward Forward(const Graph& graph, const Bindings& params, const Bindings& inputs = {},
                         const RunOptions& options = {});
  PendingGradient Backward(const Tape& tape, const GradientOptions& options = {});
  PendingGradient PerExample(const Graph& graph, const Bindings& params, const Bindings& inputs,
                             const Examples& examples = {}, const GradientOptions& options = {});

  template <typename Result = GradientSet>
  Result Combine(const Expression& expression, const CombineOptions& options = {});
  Pending<Measurement> Measure(const Expression& expression, const MeasureOptions& options = {});

  void Add(const GradientSet& into, const GradientEntries& entries, const AddOptions& options = {});
  void Clear(const GradientSet& gradients);
  Pending<StepResult> Step(const Optimizer& optimizer, const GradientSet& gradients,
                           const StepOptions& options = {});

  Pending<TensorMap> Fetch(const Parameters& parameters, const Names& names = {});
  Pending<GradientMap> Fetch(const GradientSet& gradients, const Names& names = {});

  // Returns once every step so far is done, or with the failure that ended the pipeline.
  absl::Status Wait();

  // How many steps are known to have been done.
  int64_t steps_done() const;

 private:
  std::shared_ptr<StepQueue> queue_;
};

}  // namespace gradwire::client

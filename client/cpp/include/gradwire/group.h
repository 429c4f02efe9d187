// Data-parallel training on a group of servers. With error handling left out:
//
//   auto group = Group::Connect({"gpu0:50051", "gpu1:50051"});
//   auto params = group->CreateParameters({{"w", w}});
//   auto graph = group->CreateGraph("loss = mean((x @ w - y) ** 2)");
//   auto total = group->CreateAccumulator(*params);
//   auto optimizer = group->CreateOptimizer(*params, "adamw");
//   auto loss = group->Accumulate(*graph, *params, {{"x", x}, {"y", y}}, *total);
//   group->Step(*optimizer, *total, {.average = true, .clear = true});
//
// After a failure, call Repair, and do again all that was accumulated since the last step.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "gradwire/client.h"

namespace gradwire::client {

class Ranks;
struct Replicated;

// An object of which every server of a group has a copy. Copies of this refer to the same ones.
template <typename Object>
class Replicas {
 public:
  // Whatever changes one rank's must change them all alike. After Repair, ask again.
  Object on(int rank) const { return Object(handles_->at(rank)); }

 private:
  friend class Group;

  Replicas(std::shared_ptr<Replicated> state, const std::vector<Handle>& handles)
      : state_(std::move(state)), handles_(&handles) {}

  std::shared_ptr<Replicated> state_;
  const std::vector<Handle>* handles_;  // In the state.
};

struct GroupOptions {
  // How a batch is shared out, such as {2, 1} for a card that is twice as fast. Empty means evenly.
  std::vector<double> shares;
  // Sends and adds float32 gradients as bfloat16.
  bool bfloat16 = false;
  absl::Duration collective_timeout = absl::InfiniteDuration();
  ConnectOptions connect;
};

struct AccumulateOptions {
  // Of the whole batch. Unset means its number of examples.
  std::optional<double> weight;
  // Further bindings, which every rank gets whole.
  std::vector<Replicas<Parameters>> data;
  NamedTensors inputs;
  // As in GradientOptions and RunOptions. Each rank adds its number to the seed.
  std::string output;
  Constants constants;
  std::optional<int64_t> seed;
  bool allow_tf32 = false;
};

// A client of each server. For one thread at a time. A failure's message names its rank.
class Group {
 public:
  // In the order of the ranks. One server needs no group.
  static absl::StatusOr<Group> Connect(const std::vector<std::string>& addresses,
                                       const GroupOptions& options = {});

  // As the Client's and the Parameters' own. It holds on to the arguments, for Repair.
  absl::StatusOr<Replicas<Parameters>> CreateParameters(const NamedTensors& tensors,
                                                        const ParametersOptions& options = {});
  absl::StatusOr<Replicas<Graph>> CreateGraph(const std::string& text);
  absl::StatusOr<Replicas<GradientSet>> CreateAccumulator(const Replicas<Parameters>& params);
  absl::StatusOr<Replicas<Optimizer>> CreateOptimizer(const Replicas<Parameters>& params,
                                                      const Rule& rule,
                                                      const Settings& settings = {},
                                                      const OptimizerOptions& options = {});

  // Cuts the batch along its tensors' first axis, and adds each shard's gradient on its rank. The
  // loss must be a mean over the examples, in float32 or float64. Returns that of the whole batch.
  absl::StatusOr<double> Accumulate(const Replicas<Graph>& graph,
                                    const Replicas<Parameters>& params, const NamedTensors& batch,
                                    const Replicas<GradientSet>& into,
                                    const AccumulateOptions& options = {});

  // Gives every rank the whole sum. Step does this by itself.
  absl::Status AllReduce(const Replicas<GradientSet>& gradients);

  // A rank that misses the step is brought up to date from one that took it. Where that fails,
  // the step still counts, and the next call asks for Repair.
  absl::StatusOr<StepResult> Step(const Replicas<Optimizer>& optimizer,
                                  const Replicas<GradientSet>& gradients,
                                  const StepOptions& options = {});

  // Makes the ranks alike again, and empties the accumulators. A server that has restarted gets its
  // objects anew. Parameters and optimizers then come from the rank with the highest version. While
  // a server is away it fails, and may be repeated. DATA_LOSS says that no rank has the training.
  absl::Status Repair();

 private:
  explicit Group(std::shared_ptr<Ranks> ranks) : ranks_(std::move(ranks)) {}

  template <typename Object>
  absl::StatusOr<Replicas<Object>> Create(Replicated recipe);

  std::shared_ptr<Ranks> ranks_;
};

}  // namespace gradwire::client

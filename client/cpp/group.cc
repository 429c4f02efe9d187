#include "gradwire/group.h"

#include <cmath>
#include <numeric>

#include "absl/algorithm/container.h"
#include "client/cpp/ranks.h"
#include "client/cpp/shards.h"
#include "client/cpp/status.h"

namespace gradwire::client {
namespace {

template <typename Object>
absl::StatusOr<Handle> AsHandle(absl::StatusOr<Object> made) {
  if (!made.ok()) return made.status();
  return Handle(*std::move(made));
}

template <typename Options>
Options Reopening(Options options, bool is_lost) {
  options.exist_ok |= is_lost && !options.name.empty();
  return options;
}

// NaN for a 16-bit one.
double LossOf(const GradientResult& result) {
  const Tensor& loss = result.outputs.begin()->second;
  if (const auto values = loss.ToVector<float>(); values.ok()) return values->at(0);
  return loss.ToVector<double>().value_or(std::vector<double>{NAN}).at(0);
}

}  // namespace

absl::StatusOr<Group> Group::Connect(const std::vector<std::string>& addresses,
                                     const GroupOptions& options) {
  if (addresses.empty()) return InvalidRequest("a group needs at least one address");
  GroupOptions complete = options;
  std::vector<double>& shares = complete.shares;
  if (shares.empty()) shares.assign(addresses.size(), 1);
  const double total = absl::c_accumulate(shares, 0.0);
  if (shares.size() != addresses.size() || *absl::c_min_element(shares) < 0 ||
      !(total > 0 && std::isfinite(total))) {
    return InvalidRequest("`shares` needs a number of at least 0 for each rank, not all 0");
  }
  const auto ranks = std::make_shared<Ranks>(addresses, std::move(complete));
  RETURN_IF_ERROR(ranks->Attempt([&](int rank) { return ranks->Connect(rank); }).Cause());
  return Group(ranks);
}

template <typename Object>
absl::StatusOr<Replicas<Object>> Group::Create(Replicated recipe) {
  const auto state = std::make_shared<Replicated>(std::move(recipe));
  RETURN_IF_ERROR(ranks_->Replicate(state));
  // What was opened may be from saves of different times.
  if (state->is_named) RETURN_IF_ERROR(ranks_->Broadcast(*state, std::nullopt));
  return Replicas<Object>(state, state->handles);
}

absl::StatusOr<Replicas<Parameters>> Group::CreateParameters(const NamedTensors& tensors,
                                                             const ParametersOptions& options) {
  const auto make = [=](const Client& client, int /*rank*/, bool is_lost) {
    return AsHandle(client.CreateParameters(tensors, Reopening(options, is_lost)));
  };
  return Create<Parameters>(
      {.kind = Replicated::Kind::kParameters, .make = make, .is_named = !options.name.empty()});
}

absl::StatusOr<Replicas<Graph>> Group::CreateGraph(const std::string& text) {
  const auto make = [=](const Client& client, int /*rank*/, bool /*is_lost*/) {
    return AsHandle(client.CreateGraph(text));
  };
  return Create<Graph>({.kind = Replicated::Kind::kGraph, .make = make});
}

absl::StatusOr<Replicas<GradientSet>> Group::CreateAccumulator(const Replicas<Parameters>& params) {
  const auto make = [=](const Client& /*client*/, int rank, bool /*is_lost*/) {
    return AsHandle(params.on(rank).CreateAccumulator());
  };
  return Create<GradientSet>({.kind = Replicated::Kind::kGradients, .make = make});
}

absl::StatusOr<Replicas<Optimizer>> Group::CreateOptimizer(const Replicas<Parameters>& params,
                                                           const Rule& rule,
                                                           const Settings& settings,
                                                           const OptimizerOptions& options) {
  const auto make = [=](const Client& /*client*/, int rank, bool is_lost) {
    return AsHandle(params.on(rank).CreateOptimizer(rule, settings, Reopening(options, is_lost)));
  };
  return Create<Optimizer>({.kind = Replicated::Kind::kOptimizer,
                            .make = make,
                            .parameters = params.state_,
                            .is_named = !options.name.empty()});
}

absl::StatusOr<double> Group::Accumulate(const Replicas<Graph>& graph,
                                         const Replicas<Parameters>& params,
                                         const NamedTensors& batch,
                                         const Replicas<GradientSet>& into,
                                         const AccumulateOptions& options) {
  ASSIGN_OR_RETURN(const std::vector<Shard> shards, CutIntoShards(batch, ranks_->options().shares));
  if (into.state_->collective) {
    // Rank 0 alone keeps the sum so far, so that the next all-reduce counts it once.
    RETURN_IF_ERROR(AllReduce(into));
    RETURN_IF_ERROR(ranks_->Clear(*into.state_, /*first=*/1));
  }
  const auto length = static_cast<double>(batch[0].second.shape()[0]);
  std::vector<double> losses(shards.size());
  RETURN_IF_ERROR(ranks_->Change([&](int rank) -> absl::Status {
    if (shards[rank].length == 0) return absl::OkStatus();
    Bindings inputs = shards[rank].tensors;
    for (const auto& [name, tensor] : options.inputs) inputs.list.emplace_back(name, tensor);
    for (const Replicas<Parameters>& set : options.data) inputs.list.emplace_back(set.on(rank));
    const double fraction = static_cast<double>(shards[rank].length) / length;
    GradientOptions own = {
        .output = options.output,
        .into = into.on(rank),
        .weight = options.weight.value_or(length) * fraction,
        .run = {.constants = options.constants, .allow_tf32 = options.allow_tf32}};
    if (options.seed)
      own.run.seed = static_cast<int64_t>(static_cast<uint64_t>(*options.seed) + rank);
    ASSIGN_OR_RETURN(const GradientResult result,
                     graph.on(rank).Gradient(params.on(rank), inputs, own));
    losses[rank] = fraction * LossOf(result);
    return absl::OkStatus();
  }));
  return absl::c_accumulate(losses, 0.0);
}

absl::Status Group::AllReduce(const Replicas<GradientSet>& gradients) {
  return ranks_->AllReduce(*gradients.state_);
}

absl::StatusOr<StepResult> Group::Step(const Replicas<Optimizer>& optimizer,
                                       const Replicas<GradientSet>& gradients,
                                       const StepOptions& options) {
  RETURN_IF_ERROR(AllReduce(gradients));
  std::vector<StepResult> results(ranks_->size());
  const Ranks::Outcomes outcomes = ranks_->Attempt([&](int rank) -> absl::Status {
    ASSIGN_OR_RETURN(results[rank], optimizer.on(rank).Step(gradients.on(rank), options));
    return absl::OkStatus();
  });
  const std::optional<int> stepped = outcomes.FirstSuccess();
  const auto catch_up = [&] {
    return ranks_->Broadcast(*optimizer.state_, stepped).ok() &&
           (!options.clear || ranks_->Clear(*gradients.state_).ok());
  };
  if (!stepped) {
    if (!outcomes.ChangedNothing()) ranks_->RequireRepair();
    return outcomes.Cause();
  }
  // The step is taken, so it is the next call that fails. Otherwise its batch would be done twice.
  if (!outcomes.Cause().ok() && !catch_up()) ranks_->RequireRepair();
  if (results[*stepped].version > 0)
    optimizer.state_->is_trained = optimizer.state_->parameters->is_trained = true;
  if (options.clear) {
    gradients.state_->collective.reset();
    gradients.state_->is_summed = false;
  }
  return results[*stepped];
}

absl::Status Group::Repair() { return ranks_->Repair(); }

}  // namespace gradwire::client

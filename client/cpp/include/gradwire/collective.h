// Calls in which every server of a group takes part. Each rank needs the same call, from a thread
// or a process of its own. group.h does that for a training loop.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gradwire/optimizer.h"
#include "gradwire/sets.h"

namespace gradwire::client {

struct Collective {
  // Tells apart collectives that may overlap. Empty means the object's name.
  std::string id;
  // The server's `--collective-timeout` bounds it.
  absl::Duration timeout = absl::InfiniteDuration();
};

// Makes the set the sum of every rank's, weights included. With `bfloat16`, float32 entries are
// sent and added as that. After kPeerFailed, repeat it on all ranks: nothing is added twice.
absl::Status AllReduce(const GradientSet& gradients, const Collective& collective = {},
                       bool bfloat16 = false);

// Gives every rank one rank's values, version and frozen flags, and returns that rank. Without a
// root it is the first with the highest version. An optimizer sends its parameters and its state.
absl::StatusOr<int> Broadcast(const Parameters& parameters, std::optional<int> root = {},
                              const Collective& collective = {});
absl::StatusOr<int> Broadcast(const Optimizer& optimizer, std::optional<int> root = {},
                              const Collective& collective = {});

}  // namespace gradwire::client

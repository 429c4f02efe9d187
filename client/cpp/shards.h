#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "gradwire/tensor.h"

namespace gradwire::client {

struct Shard {
  int64_t length = 0;
  NamedTensors tensors;
};

// One for each share, cut along the tensors' first axis. The shares are at least 0, and not all 0.
absl::StatusOr<std::vector<Shard>> CutIntoShards(const NamedTensors& batch,
                                                 absl::Span<const double> shares);

}  // namespace gradwire::client

#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <optional>

#include "gradwire/client.h"
#include "gradwire/v1/batch.pb.h"

namespace gradwire::bench {

// A workload whose tensors are on the server.
struct LoadedWorkload {
  // Its results stay there, but for a loss or a sparse Jacobian, and the next call releases them.
  std::function<absl::StatusOr<std::optional<client::Stats>>()> call;
  // Makes one more call, and fetches its results.
  std::function<absl::StatusOr<client::GradientMap>()> answer;
  // For a gradient, the same call as it travels.
  v1::Step step;
};

// From a `load` command.
absl::StatusOr<LoadedWorkload> LoadWorkload(const client::Client& client,
                                            const nlohmann::json& request);

}  // namespace gradwire::bench

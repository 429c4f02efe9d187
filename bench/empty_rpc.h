#pragma once

#include <functional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace gradwire::bench {

// Starts a gRPC server that does no work, in a child process that ends with this one, and returns
// a function that makes one call to it: the floor under any call's time. It forks, so call it
// before any other use of gRPC or threads.
absl::StatusOr<std::function<absl::Status()>> StartEmptyRpc();

}  // namespace gradwire::bench

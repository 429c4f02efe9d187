#pragma once

#include <memory>

#include "core/cuda/context.h"
#include "core/device/communicator.h"

namespace gradwire::cuda {

// Loads NCCL. It gets a stream of its own, so that a stalled peer holds up no other call.
absl::StatusOr<std::unique_ptr<Communicator>> JoinOverNccl(Context& context,
                                                           const Membership& membership);

}  // namespace gradwire::cuda

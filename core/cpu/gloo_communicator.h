#pragma once

#include <memory>

#include "core/device/communicator.h"

namespace gradwire::cpu {

// Gloo over TCP, on ports that the system chooses.
absl::StatusOr<std::unique_ptr<Communicator>> JoinOverGloo(const Membership& membership);

}  // namespace gradwire::cpu

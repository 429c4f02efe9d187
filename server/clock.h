#pragma once

#include <chrono>

namespace gradwire::server {

using Clock = std::chrono::steady_clock;

}  // namespace gradwire::server

#pragma once

#include <thread>
#include <vector>

#include "absl/types/span.h"

namespace gradwire::client {

// The system takes longer to provide new pages than the network takes to fill them. So this asks
// for huge ones, and has them made on another thread, in order, while they are being filled.
//
// The blocks' contents don't change. Destroy the result before freeing them.
[[nodiscard]] std::jthread PrepareForFilling(std::vector<absl::Span<char>> blocks);

}  // namespace gradwire::client

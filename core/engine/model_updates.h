#pragma once

#include <optional>

#include "core/engine/call.h"

namespace gradwire {

// `call`, which also writes back the running statistics that its model moves in training. Nothing
// where there are none to write. Left alone are those that come inline, that the call updates
// itself, or that a tape or single examples would move.
std::optional<Call> WithModelUpdates(const Call& call);

}  // namespace gradwire

#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "core/engine/bound_call.h"
#include "core/engine/engine.h"

namespace gradwire {

// The error of a call whose results hold a NaN or an infinity: kNonFiniteValue, with the source
// line that made it. To find that, it runs the call again, with the same seed, and changes nothing.
absl::Status NonFiniteError(Engine& engine, const BoundCall& bound, int64_t seed, CallStats& stats);

}  // namespace gradwire

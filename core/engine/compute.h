#pragma once

#include "absl/status/statusor.h"
#include "core/engine/call.h"
#include "core/engine/engine.h"
#include "core/engine/transaction.h"

namespace gradwire {

// Runs the forward pass, any backward pass and any accumulation as one cached plan. Accumulators
// and updated tensors change when the transaction commits.
absl::StatusOr<CallResult> Compute(Engine& engine, const Call& call, Transaction& transaction);

}  // namespace gradwire

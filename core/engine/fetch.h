// Reads sets back to the host, in one download. No names means all, in the schema's order.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "core/device/device.h"
#include "core/engine/gradient_set.h"
#include "core/engine/parameter_set.h"
#include "core/engine/tensors.h"

namespace gradwire {

absl::StatusOr<std::vector<FetchedTensor>> Fetch(Device& device, const Schema& schema,
                                                 const ParameterState& state, const Names& names,
                                                 ReplyBudget budget, CallStats& stats);

absl::StatusOr<std::vector<FetchedTensor>> Fetch(Device& device, const Schema& schema,
                                                 const GradientState& state, const Names& names,
                                                 ReplyBudget budget, CallStats& stats);

}  // namespace gradwire

#pragma once

#include <vector>

#include "core/cuda/launch.h"

namespace gradwire::cuda {

// One launch for all the members, and one more that finishes their reductions, if they have any.
// Appends their parameters to `table`, which a run puts at Parameter::kTable as 64-bit words.
KernelLaunches GenerateLaunches(const KernelBatch& batch, const CodegenOptions& options,
                                std::vector<Parameter>& table);

}  // namespace gradwire::cuda

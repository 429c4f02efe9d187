#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "core/compiler/outline.h"
#include "core/engine/call.h"
#include "core/engine/engine.h"

namespace gradwire {

struct Explanation {
  int64_t step_count = 0;
  // Beside what the device holds already: temporaries, results, constants and inline tensors.
  int64_t peak_bytes = 0;
  int64_t temporary_bytes = 0;
  PlanOutline outline;
};

// Plans a call as Compute would, but loads and runs nothing. Its tensors need no bytes.
absl::StatusOr<Explanation> Explain(const Engine& engine, const Call& call);

}  // namespace gradwire

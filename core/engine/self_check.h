#pragma once

#include "absl/status/status.h"
#include "core/engine/engine.h"

namespace gradwire {

// Computes a small classifier's loss and gradients on both engines, which takes matmuls and each
// shape of kernel. The error names the first value on which `checked` is wrong.
absl::Status SelfCheck(Engine& checked, Engine& trusted);

}  // namespace gradwire

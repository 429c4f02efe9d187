#pragma once

#include <cstdint>

#include "core/compiler/plan.h"

namespace gradwire {

// The bytes of memory that a run reads and writes. A step's reads of one element count once, since
// a cache serves the rest, and so do its writes. A reduction's partial results are left out.
int64_t MovedBytes(const Plan& plan);

}  // namespace gradwire

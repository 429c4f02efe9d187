#pragma once

#include "core/compiler/plan.h"
#include "core/cpu/program.h"
#include "core/cpu/tiling.h"

namespace gradwire::cpu {

// Puts each instruction in the stage that runs least often and still gives its value. The result
// has no strands yet, and its registers no offsets.
TileProgram Lower(const Kernel& kernel, const Tiling& tiling);

}  // namespace gradwire::cpu

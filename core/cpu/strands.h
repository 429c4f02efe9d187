#pragma once

#include "core/cpu/program.h"

namespace gradwire::cpu {

// Replaces the float32 operations of each stage with as few strands as their order allows. A
// strand's `operands` are all the registers that it touches.
void FormStrands(TileProgram& program);

}  // namespace gradwire::cpu

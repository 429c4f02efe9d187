#pragma once

#include "core/cpu/program.h"

namespace gradwire::cpu {

// Replaces common runs of operations in one of the program's stages by kFoldSquares and kKeepIf.
// The stage must then be formed into strands, where each is one link.
void MergeOperations(const TileProgram& program, Stage& stage);

}  // namespace gradwire::cpu

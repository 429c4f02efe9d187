#pragma once

#include "core/cpu/program.h"

namespace gradwire::cpu {

// Makes a large kernel's costliest strand fetch what later tiles will read and write, so that the
// memory works while the core computes.
void AddPrefetching(TileProgram& program);

}  // namespace gradwire::cpu

#pragma once

#include <cstddef>
#include <optional>

#include "core/base/job.h"
#include "core/cpu/program.h"
#include "core/cpu/totals.h"
#include "core/graph/graph.h"

namespace gradwire::cpu {

// Runs one part of a program, with `scratch` to itself. Other parts may run at the same time.
// Returns the earliest index that was out of range, if any. A long part ends early, with its
// results undefined, once the job fails.
std::optional<IndexFault> RunPart(const TileProgram& program, int part, const RunMemory& memory,
                                  std::byte* scratch, SharedJob& job);

// Keeps whichever comes first, by site and then by position.
void KeepEarliest(std::optional<IndexFault>& earliest, const IndexFault& fault);

}  // namespace gradwire::cpu

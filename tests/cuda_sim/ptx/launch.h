#pragma once

#include <cstddef>
#include <vector>

#include "tests/cuda_sim/memory/address_space.h"
#include "tests/cuda_sim/ptx/kernel.h"

namespace gradwire::cuda_sim {

struct Launch {
  Dim3 grid;
  Dim3 block;
  std::vector<std::byte> parameters;
};

// Runs the blocks one after another, a warp at a time. Throws a Fault, which names the PTX line,
// the block and the thread, at the first bug.
void RunKernel(const Kernel& kernel, const Launch& launch, AddressSpace& global_memory);

}  // namespace gradwire::cuda_sim

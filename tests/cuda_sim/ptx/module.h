#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "tests/cuda_sim/memory/address_space.h"
#include "tests/cuda_sim/ptx/kernel.h"

namespace gradwire::cuda_sim {

struct Module {
  std::string target;  // Such as "sm_90".
  std::vector<Kernel> kernels;
  std::vector<uint64_t> variable_addresses;  // The caller frees them with the module.
};

// Decodes all kernels, and puts the global and constant variables in `global_memory`. Throws a
// Fault for anything that it does not know, and then leaves nothing allocated.
Module ParseModule(absl::string_view ptx, AddressSpace& global_memory);

}  // namespace gradwire::cuda_sim

#pragma once

#include <cstdint>
#include <map>

#include "absl/strings/string_view.h"
#include "tests/cuda_sim/ptx/declaration.h"
#include "tests/cuda_sim/ptx/kernel.h"

namespace gradwire::cuda_sim {

// What a module declares outside its functions, by name.
struct ModuleSymbols {
  std::map<absl::string_view, Function> functions;
  std::map<absl::string_view, uint64_t> global_addresses;
  std::map<absl::string_view, Variable> shared_variables;
};

// Decodes a kernel and the functions that it calls. Throws a Fault that names the line of whatever
// it does not know.
Kernel ParseKernel(const Function& entry, const ModuleSymbols& symbols);

}  // namespace gradwire::cuda_sim

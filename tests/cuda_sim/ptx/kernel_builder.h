#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "tests/cuda_sim/memory/address_space.h"
#include "tests/cuda_sim/ptx/declaration.h"
#include "tests/cuda_sim/ptx/kernel.h"

namespace gradwire::cuda_sim {

// Lays out a kernel's registers, variables and code.
class KernelBuilder {
 public:
  explicit KernelBuilder(const Function& entry);

  // The first of `count` adjacent registers.
  Register NewRegisters(bool is_wide, uint32_t count = 1);
  static Register NthRegister(Register first, uint32_t index);

  // A register that holds `bits` in every lane, so that handlers need not know of immediates.
  Register ConstantRegister(uint64_t bits, bool is_wide);

  // Returns the variable's address in its space, which is not the global one.
  uint64_t AddVariable(Space space, const Variable& variable);

  int next_position() const { return static_cast<int>(kernel_.code.size()); }
  Instruction& at(int position) { return kernel_.code[position]; }

  // Instructions take the line last set. The reference lasts until the next call.
  Instruction& Emit(const Instruction& instruction);
  void set_line(int line) { line_ = line; }
  int line() const { return line_; }

  size_t parameter_bytes() const { return kernel_.parameter_bytes; }

  Kernel Finish() &&;

 private:
  Kernel kernel_;
  std::map<std::pair<uint64_t, bool>, Register> constants_;
  AddressSpace shared_layout_ = AddressSpace::Shared();
  size_t shared_bytes_ = 0;
  int line_ = 0;
};

}  // namespace gradwire::cuda_sim

#include "tests/cuda_sim/ptx/kernel_builder.h"

#include <string>
#include <vector>

namespace gradwire::cuda_sim {
namespace {

// Limits that ptxas enforces, and a compilation for the simulator may have skipped it.
constexpr size_t kMaxParameterBytes = 32764;
constexpr size_t kMaxStaticSharedBytes = size_t{48} << 10;

size_t Append(size_t& used_bytes, const Variable& variable) {
  const size_t alignment = variable.alignment_bytes;
  const size_t offset_bytes = (used_bytes + alignment - 1) / alignment * alignment;
  used_bytes = offset_bytes + variable.size_bytes;
  return offset_bytes;
}

std::vector<int> Successors(const Instruction& instruction, int position) {
  if (instruction.flow == Flow::kExit) return {};
  if (instruction.flow == Flow::kJump) return {instruction.target};
  if (instruction.flow == Flow::kBranchIf || instruction.flow == Flow::kBranchUnless) {
    return {position + 1, instruction.target};
  }
  return {position + 1};
}

// Ranks in reverse postorder, which puts both arms of a branch before the place where they join,
// wherever the compiler has laid them out. Lanes that run ahead therefore wait there.
void RankInstructions(std::vector<Instruction>& code) {
  struct Visit {
    int position;
    std::vector<int> successors;
  };
  int rank = static_cast<int>(code.size());
  std::vector<bool> is_seen(code.size());
  std::vector<Visit> stack;
  const auto enter = [&](int position) {
    if (is_seen[position]) return;
    is_seen[position] = true;
    stack.push_back({position, Successors(code[position], position)});
  };
  enter(0);
  while (!stack.empty()) {
    Visit& visit = stack.back();
    if (visit.successors.empty()) {
      code[visit.position].rank = --rank;
      stack.pop_back();
    } else {
      const int next = visit.successors.back();
      visit.successors.pop_back();
      enter(next);
    }
  }
}

}  // namespace

KernelBuilder::KernelBuilder(const Function& entry)
    : kernel_{.name = std::string(entry.name), .max_block_threads = entry.max_block_threads} {}

Register KernelBuilder::NewRegisters(bool is_wide, uint32_t count) {
  const Register first{kernel_.register_bytes, is_wide};
  kernel_.register_bytes = NthRegister(first, count).offset_bytes;
  return first;
}

Register KernelBuilder::NthRegister(Register first, uint32_t index) {
  const uint32_t cell_bytes = first.is_wide ? sizeof(uint64_t) : sizeof(uint32_t);
  return {first.offset_bytes + (index * cell_bytes * kWarpSize), first.is_wide};
}

Register KernelBuilder::ConstantRegister(uint64_t bits, bool is_wide) {
  const auto [entry, is_new] = constants_.try_emplace({bits, is_wide});
  if (is_new) {
    entry->second = NewRegisters(is_wide);
    kernel_.constants.push_back({entry->second, bits});
  }
  return entry->second;
}

uint64_t KernelBuilder::AddVariable(Space space, const Variable& variable) {
  if (space == Space::kLocal) return Append(kernel_.local_bytes, variable);
  if (space == Space::kParameter) {
    kernel_.parameters.push_back({Append(kernel_.parameter_bytes, variable), variable.size_bytes});
    if (kernel_.parameter_bytes > kMaxParameterBytes) {
      RefusePtx("parameters take more than ", kMaxParameterBytes, " bytes");
    }
    return kernel_.parameters.back().offset_bytes;
  }
  Append(shared_bytes_, variable);
  if (shared_bytes_ > kMaxStaticSharedBytes) {
    RefusePtx("static shared memory takes more than ", kMaxStaticSharedBytes, " bytes");
  }
  const std::string name = absl::StrCat("shared variable ", variable.name);
  kernel_.shared_variables.push_back({name, variable.size_bytes});
  return shared_layout_.Allocate(name, variable.size_bytes).base();
}

Instruction& KernelBuilder::Emit(const Instruction& instruction) {
  Instruction& emitted = kernel_.code.emplace_back(instruction);
  emitted.line = line_;
  return emitted;
}

Kernel KernelBuilder::Finish() && {
  Emit({.flow = Flow::kExit});
  RankInstructions(kernel_.code);
  return std::move(kernel_);
}

}  // namespace gradwire::cuda_sim

// A PTX kernel, decoded once into the form that the interpreter runs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "tests/cuda_sim/memory/race_detector.h"

namespace gradwire::cuda_sim {

constexpr int kWarpSize = 32;
constexpr int kMaxBlockThreads = 1024;

using Dim3 = std::array<uint32_t, 3>;

// One cell for each lane, somewhere in a warp's register file. Cells have 64 bits if the register
// is wide, and otherwise 32, for predicates and 16-bit values too.
struct Register {
  uint32_t offset_bytes = 0;
  bool is_wide = false;
};

// The registers that open every register file, all narrow. Triples are in x, y, z order.
enum class Special : uint8_t {
  kThread = 0,
  kBlockSize = 3,
  kBlock = 6,
  kGridSize = 9,
  kLane = 12,
  kCarry = 13,
  kCount = 14,
};

constexpr Register SpecialRegister(Special special, int axis = 0) {
  return {static_cast<uint32_t>((static_cast<int>(special) + axis) * sizeof(uint32_t) * kWarpSize)};
}

// Constant memory counts as global, and the parameters of a called function as local.
enum class Space : uint8_t { kGlobal, kShared, kLocal, kParameter, kGeneric };

// A generic address is an address in its own space plus that space's window.
constexpr int kWindowShift = 56;
constexpr uint64_t WindowOf(Space space) { return static_cast<uint64_t>(space) << kWindowShift; }

enum class Flow : uint8_t {
  kNext,
  kShuffle,   // Runs once all the lanes that operand 4 names have arrived.
  kJump,      // To `target`.
  kBranchIf,  // To `target`, in the lanes where operand 0 is true.
  kBranchUnless,
  kBarrier,
  kExit,
};

struct Instruction;
class Warp;
using Handler = void (*)(Warp&, const Instruction&);

struct Instruction {
  Handler run = nullptr;
  Flow flow = Flow::kNext;
  int rank = 0;  // Of lanes that have diverged, those at the lowest rank run first.
  std::array<Register, 6> operands;
  int target = 0;
  int line = 0;

  // For an instruction that rounds other than to nearest: `run` sets the mode and calls this.
  Handler rounded = nullptr;
  int rounding_mode = 0;

  // For a memory access, whose address is operand 0.
  int64_t offset_bytes = 0;
  Space space = Space::kGeneric;
  Access access = Access::kRead;
  int vector_size = 1;
};

struct Constant {
  Register place;
  uint64_t bits;
};

struct Parameter {
  size_t offset_bytes;
  size_t size_bytes;
};

struct SharedVariable {
  std::string name;
  size_t size_bytes;
};

// Calls are inlined, so one kernel is one list of instructions.
struct Kernel {
  std::string name;
  std::vector<Instruction> code;
  std::vector<Constant> constants;
  std::vector<Parameter> parameters;
  std::vector<SharedVariable> shared_variables;  // In the order that gives them their addresses.
  size_t parameter_bytes = 0;
  size_t local_bytes = 0;
  uint32_t register_bytes = SpecialRegister(Special::kCount).offset_bytes;
  uint64_t max_block_threads = kMaxBlockThreads;
};

}  // namespace gradwire::cuda_sim

// What code generation makes of a plan's kernel. Knows nothing of the driver.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/compiler/plan.h"

namespace gradwire::cuda {

inline constexpr int kBlockThreads = 256;  // kBlock in the prelude.

// Mirrors Fault in the prelude.
struct FaultRecord {
  uint32_t raised = 0;
  int32_t site = 0;
  int64_t index = 0;
  int64_t position = 0;
};

struct Parameter {
  static constexpr int kImmediate = -1;
  static constexpr int kScratch = -2;  // Memory for partial results, shared by all kernels.
  static constexpr int kFault = -3;    // The run's FaultRecord.
  static constexpr int kTable = -4;    // The parameters of the members of all the run's batches.
  static constexpr int kOwnBases = 4;

  int base = kImmediate;  // One of those, or a buffer of the plan.
  int64_t value = 0;      // A byte offset from the base; or an immediate's bits, from the low end.
};

struct Launch {
  // A parameter list and a body. Sizes, strides and most constants are parameters, so many plans
  // share one source.
  std::string source;
  std::vector<Parameter> parameters;
  int64_t blocks_x = 1;
  int64_t blocks_y = 1;
};

struct KernelLaunches {
  // The kernel; then, if it has column or total reductions, one that finishes them all, or for a
  // member of a batch one for each.
  std::vector<Launch> launches;
  int64_t scratch_bytes = 0;
};

struct CodegenOptions {
  int multiprocessors = 1;
  int64_t max_32_bit_offset = 0;
  bool deterministic = false;
};

KernelLaunches GenerateLaunches(const Kernel& kernel, const CodegenOptions& options);

// For a member of a batch, which has at most `max_blocks` blocks to itself.
KernelLaunches GenerateMember(const Kernel& kernel, const CodegenOptions& options,
                              int64_t max_blocks);

}  // namespace gradwire::cuda

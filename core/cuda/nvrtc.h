#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace gradwire::cuda {

// The text of prelude.cuh.
extern const char* const kPrelude;

// The name that CompileKernels gives to kernels[position].
std::string KernelName(int position);

struct CompiledKernels {
  std::string cubin;
  std::string ptx;  // Only on request.
};

struct NvrtcOptions {
  int architecture = 0;  // 90 for sm_90.
  bool keep_ptx = false;
  std::vector<std::string> extra_flags;
};

// Loads NVRTC, which needs no driver. CompileKernels does so too.
absl::Status LoadNvrtc();

// All that CompileKernels's result depends on, but the kernels.
std::string DescribeToolchain(const NvrtcOptions& options);

// Compiles kernels, each a parameter list and a body, as one module. Thread-safe.
absl::StatusOr<CompiledKernels> CompileKernels(absl::Span<const std::string> kernels,
                                               const NvrtcOptions& options);

}  // namespace gradwire::cuda

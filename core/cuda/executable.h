#pragma once

#include <memory>
#include <vector>

#include "core/cuda/blas.h"
#include "core/cuda/context.h"
#include "core/cuda/kernel_cache.h"
#include "core/cuda/launch.h"
#include "core/cuda/staging.h"
#include "core/device/fair_queue.h"

namespace gradwire::cuda {

// What all of a device's executables share. The device owns it.
struct Runtime {
  Context& context;
  MemoryPool& pool;
  Staging& staging;  // For whoever has one of `turns`.
  Blas& blas;
  KernelCache& kernels;
  FairQueue& turns;
};

// `literals` holds the plan's, already on the device.
absl::StatusOr<std::unique_ptr<Executable>> MakeExecutable(const Runtime& runtime, Plan plan,
                                                           std::vector<BufferRef> literals,
                                                           const CodegenOptions& options,
                                                           bool allows_tf32);

}  // namespace gradwire::cuda

#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/device/device.h"

namespace gradwire {

struct CudaOptions {
  int ordinal = 0;
  int64_t memory_limit_bytes = 0;  // 0: all of the card's.
  int64_t kernel_cache_bytes = int64_t{256} << 20;
  std::string kernel_folder;  // Keeps compiled kernels between runs. Empty means none.
  int64_t kernel_folder_bytes = int64_t{1} << 30;
  void (*warn)(const char* message) = nullptr;  // Of what it can do without.
  // Of each of four chunks of pinned host memory. Larger transfers go in turns.
  int64_t staging_bytes = int64_t{32} << 20;
  // A kernel whose offsets can pass this uses 64-bit arithmetic, which is slower.
  int64_t max_32_bit_offset = std::numeric_limits<int32_t>::max() / 2;
};

// Loads the driver, NVRTC and cuBLAS. The error says what is missing: one of them, a card, or CUDA
// support in this build.
absl::StatusOr<std::unique_ptr<Device>> OpenCudaDevice(const CudaOptions& options = {});

}  // namespace gradwire

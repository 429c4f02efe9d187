#pragma once

#include <cstdint>
#include <memory>

#include "core/device/device.h"

namespace gradwire {

struct CpuOptions {
  int threads = 0;                 // 0: one for each core that the process may use.
  int64_t memory_limit_bytes = 0;  // 0: most of the machine's, or of its container's.
};

std::unique_ptr<Device> OpenCpuDevice(const CpuOptions& options = {});

}  // namespace gradwire

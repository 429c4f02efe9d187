#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "core/cpu/thread_pool.h"
#include "core/device/device.h"

namespace gradwire::cpu {

// What all of a device's executables share.
struct Resources {
  MemoryPool memory;
  ThreadPool threads;
  absl::Mutex turn;  // Held by the one run that is using the threads.
};

std::unique_ptr<Executable> LoadPlan(Plan plan, Resources& resources);

inline std::byte* DataOf(const Buffer& buffer) {
  return reinterpret_cast<std::byte*>(buffer.address());
}

absl::StatusOr<std::string> CopyToString(const std::byte* data, int64_t size_bytes);

}  // namespace gradwire::cpu

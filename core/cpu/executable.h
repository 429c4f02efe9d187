#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/cpu/thread_pool.h"
#include "core/device/device.h"
#include "core/device/fair_queue.h"

namespace gradwire::cpu {

// What all of a device's executables share.
struct Resources {
  MemoryPool memory;
  ThreadPool threads;
  FairQueue turns;  // At the threads, which one run uses at a time.
};

std::unique_ptr<Executable> LoadPlan(Plan plan, Resources& resources);

inline std::byte* DataOf(const Buffer& buffer) {
  return reinterpret_cast<std::byte*>(buffer.address());
}

absl::StatusOr<std::string> CopyToString(const std::byte* data, int64_t size_bytes);

}  // namespace gradwire::cpu

#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/engine/engine.h"

namespace gradwire::server {

struct DeviceName {
  enum class Kind : uint8_t { kAuto, kCpu, kCuda };

  Kind kind = Kind::kAuto;
  int ordinal = 0;

  // From auto, cpu, cuda or cuda:N.
  static absl::StatusOr<DeviceName> Parse(absl::string_view text);
};

struct DeviceOptions {
  DeviceName name;
  int threads = 0;                 // For the CPU. 0: all the cores.
  int64_t memory_limit_bytes = 0;  // 0: the device's default.
  std::string kernel_folder;       // For a GPU. Empty: none.
};

struct ChosenDevice {
  std::unique_ptr<Engine> engine;
  std::string reason;
};

// A GPU counts only once it has agreed with the CPU on a small gradient. `auto` falls back to the
// CPU, and says why; `cuda` fails.
absl::StatusOr<ChosenDevice> ChooseDevice(const DeviceOptions& options);

}  // namespace gradwire::server

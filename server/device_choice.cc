#include "server/device_choice.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/cpu/cpu_device.h"
#include "core/cuda/cuda_device.h"
#include "core/engine/errors.h"
#include "core/engine/self_check.h"
#include "server/log.h"

namespace gradwire::server {
namespace {

absl::StatusOr<std::unique_ptr<Engine>> OpenCheckedGpu(const DeviceOptions& options) {
  GW_ASSIGN_OR_RETURN(auto device,
                      OpenCudaDevice({.ordinal = options.name.ordinal,
                                      .memory_limit_bytes = options.memory_limit_bytes,
                                      .kernel_folder = options.kernel_folder,
                                      .warn = [](const char* message) { LogError(message); }}));
  auto gpu = std::make_unique<Engine>(std::move(device));
  Engine cpu(OpenCpuDevice({.threads = 1}));
  const absl::Status checked = SelfCheck(*gpu, cpu);
  if (checked.ok()) return gpu;
  return absl::InternalError(
      absl::StrCat(gpu->device().name(), " failed its self-check: ", checked.message()));
}

ChosenDevice ChooseCpu(const DeviceOptions& options, std::string reason) {
  return {std::make_unique<Engine>(OpenCpuDevice(
              {.threads = options.threads, .memory_limit_bytes = options.memory_limit_bytes})),
          std::move(reason)};
}

}  // namespace

absl::StatusOr<DeviceName> DeviceName::Parse(absl::string_view text) {
  if (text == "auto") return DeviceName{.kind = Kind::kAuto};
  if (text == "cpu") return DeviceName{.kind = Kind::kCpu};
  DeviceName cuda = {.kind = Kind::kCuda};
  absl::string_view rest = text;
  if (text == "cuda" || (absl::ConsumePrefix(&rest, "cuda:") &&
                         absl::SimpleAtoi(rest, &cuda.ordinal) && cuda.ordinal >= 0)) {
    return cuda;
  }
  return absl::InvalidArgumentError(absl::StrCat(Quote(text), " is not auto, cpu, cuda or cuda:N"));
}

absl::StatusOr<ChosenDevice> ChooseDevice(const DeviceOptions& options) {
  if (options.name.kind == DeviceName::Kind::kCpu) return ChooseCpu(options, "it was asked for");
  const bool required = options.name.kind == DeviceName::Kind::kCuda;
  auto gpu = OpenCheckedGpu(options);
  if (gpu.ok()) {
    return ChosenDevice{*std::move(gpu),
                        absl::StrCat(required ? "it was asked for" : "it is the first GPU",
                                     ", and it passed its self-check")};
  }
  const std::string problem = absl::StrCat("CUDA is not usable: ", gpu.status().message());
  if (required) return absl::Status(gpu.status().code(), problem);
  return ChooseCpu(options, problem);
}

}  // namespace gradwire::server

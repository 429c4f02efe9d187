// Driver calls that load and launch kernels.
#include <cuda.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "tests/cuda_sim/cubin.h"
#include "tests/cuda_sim/driver/device.h"
#include "tests/cuda_sim/ptx/launch.h"

namespace gradwire::cuda_sim {
namespace {

constexpr Dim3 kMaxGrid = {0x7fffffff, 65535, 65535};
constexpr Dim3 kMaxBlock = {1024, 1024, 64};

void Unload(Device& device, CUmodule handle) {
  const Module module = device.modules.Remove(handle);
  for (const uint64_t address : module.variable_addresses) device.memory.Free(address);
  std::erase_if(device.functions.all(),
                [&](const auto& function) { return function.second.module == handle; });
}

CUmodule Load(Device& device, absl::string_view image) {
  Require(!absl::StartsWith(image, "\177ELF"), CUDA_ERROR_INVALID_IMAGE,
          "a real cubin holds no PTX: compile with the simulator's NVRTC");
  const bool is_cubin = absl::ConsumePrefix(&image, kCubinMark);
  const CUmodule handle = device.modules.Add(ParseModule(image, device.memory));
  const std::string target = device.modules.Get(handle).target;
  if (is_cubin && !absl::StartsWith(target, "sm_90")) {
    Unload(device, handle);
    throw Fault(CUDA_ERROR_NO_BINARY_FOR_GPU, "a cubin for ", target, " does not run on sm_90");
  }
  ++device.tally.modules_loaded;
  return handle;
}

void CheckExtent(const char* what, const Dim3& extent, const Dim3& limit) {
  for (int axis = 0; axis < 3; ++axis) {
    if (extent[axis] >= 1 && extent[axis] <= limit[axis]) continue;
    throw Fault(CUDA_ERROR_INVALID_VALUE, "the ", what, " (", absl::StrJoin(extent, ", "),
                ") must lie between (1, 1, 1) and (", absl::StrJoin(limit, ", "), ")");
  }
}

Launch PrepareLaunch(const Kernel& kernel, const Dim3& grid, const Dim3& block, void** arguments) {
  CheckExtent("grid", grid, kMaxGrid);
  CheckExtent("block", block, kMaxBlock);
  const uint64_t threads = uint64_t{block[0]} * block[1] * block[2];
  Require(threads <= kernel.max_block_threads, CUDA_ERROR_INVALID_VALUE, "a block of ", threads,
          " threads is more than the ", kernel.max_block_threads, " that ", kernel.name, " allows");
  Require(arguments != nullptr || kernel.parameters.empty(), CUDA_ERROR_INVALID_VALUE, kernel.name,
          " needs arguments");
  Launch launch{grid, block, std::vector<std::byte>(kernel.parameter_bytes)};
  for (const Parameter& parameter : kernel.parameters) {
    std::memcpy(&launch.parameters[parameter.offset_bytes], *arguments++, parameter.size_bytes);
  }
  return launch;
}

void RunLaunch(Device& device, KernelReference reference, const Launch& launch) {
  Require(device.modules.all().contains(reference.module), CUDA_ERROR_LAUNCH_FAILED,
          "a graph launches a kernel whose module was unloaded");
  device.CountLaunch();
  RunKernel(device.modules.Get(reference.module).kernels[reference.index], launch, device.memory);
}

}  // namespace

extern "C" {

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return Device::Call(__func__, Needs::kHealthyContext, [&](Device& device) {
    device.RequireNoCapture();
    Require(image != nullptr, CUDA_ERROR_INVALID_VALUE, "the image is null");
    *module = Load(device, static_cast<const char*>(image));
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return Device::Call(__func__, Needs::kContext, [&](Device& device) {
    device.RequireNoCapture();
    device.DrainAll();
    Unload(device, module);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return Device::Call(__func__, Needs::kHealthyContext, [&](Device& device) {
    const std::vector<Kernel>& kernels = device.modules.Get(module).kernels;
    const auto found = std::ranges::find(kernels, name, &Kernel::name);
    Require(found != kernels.end(), CUDA_ERROR_NOT_FOUND, "the module has no kernel ", name);
    *function = device.functions.Add({module, static_cast<size_t>(found - kernels.begin())});
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z,
                        unsigned dynamic_shared_bytes, CUstream stream, void** arguments,
                        void** extra) {
  return Device::Call(__func__, Needs::kHealthyContext, [&](Device& device) {
    Require(dynamic_shared_bytes == 0 && extra == nullptr, CUDA_ERROR_NOT_SUPPORTED,
            "dynamic shared memory and `extra` are not simulated");
    const KernelReference reference = device.functions.Get(function);
    const Launch launch =
        PrepareLaunch(device.modules.Get(reference.module).kernels[reference.index],
                      {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, arguments);
    device.SubmitWork(stream,
                      [&device, reference, launch] { RunLaunch(device, reference, launch); });
  });
}

}  // extern "C"
}  // namespace gradwire::cuda_sim

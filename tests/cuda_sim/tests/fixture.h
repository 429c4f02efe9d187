// Drives the simulator as a program would, through NVIDIA's own interfaces.
#pragma once

#include <cuda.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nvrtc.h>

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "tests/cuda_sim/control.h"

#define GW_EXPECT_CUDA_OK(call) EXPECT_EQ(call, CUDA_SUCCESS)

namespace gradwire::cuda_sim {

struct Compiled {
  nvrtcResult status;
  std::string log;
  std::string cubin;
};

// `KERNEL` in the source stands for `extern "C" __global__ void`.
Compiled CompileCuda(const std::string& source,
                     std::vector<const char*> options = {"--no-cache", "-arch=sm_90"});

struct Geometry {
  unsigned blocks = 1;
  unsigned threads = 32;
  unsigned block_rows = 1;
};

// Has a current context and a stream, and starts from a simulator that has been reset.
class SimulatorTest : public testing::Test {
 protected:
  SimulatorTest();
  ~SimulatorTest() override;

  // Compiles and loads the kernels that Launch then finds by name.
  void Load(const std::string& source);

  // Unwritten memory that lasts to the end of the test.
  CUdeviceptr Allocate(size_t size_bytes);

  template <typename T>
  CUdeviceptr Upload(const std::vector<T>& values) {
    const size_t size_bytes = values.size() * sizeof(T);
    const CUdeviceptr address = Allocate(size_bytes);
    GW_EXPECT_CUDA_OK(cuMemcpyHtoDAsync(address, values.data(), size_bytes, stream_));
    return address;
  }

  template <typename T>
  std::vector<T> Download(CUdeviceptr address, size_t count) {
    std::vector<T> values(count);
    GW_EXPECT_CUDA_OK(cuMemcpyDtoHAsync(values.data(), address, count * sizeof(T), stream_));
    GW_EXPECT_CUDA_OK(Wait());
    return values;
  }

  template <typename... Arguments>
  CUresult Launch(const std::string& name, Geometry geometry, Arguments... arguments) {
    std::array<void*, sizeof...(Arguments)> pointers = {&arguments...};
    return LaunchWith(name, geometry, pointers.data());
  }

  // Launches and waits.
  template <typename... Arguments>
  CUresult Execute(const std::string& name, Geometry geometry, Arguments... arguments) {
    const CUresult result = Launch(name, geometry, arguments...);
    return result == CUDA_SUCCESS ? Wait() : result;
  }

  CUresult Wait() { return cuStreamSynchronize(stream_); }

  // Whether a call failed with `code`, for a reason that `pattern`, a regular expression, finds.
  // Then resets the simulator, so that the test can go on.
  testing::AssertionResult Caught(CUresult result, CUresult code, const std::string& pattern);

  Control& control_ = *FindSimulator();
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  CUmodule module_ = nullptr;

 private:
  CUresult LaunchWith(const std::string& name, Geometry geometry, void** arguments);

  std::vector<CUdeviceptr> allocations_;
};

// 0, 1, 2...
template <typename T>
std::vector<T> Counting(size_t count) {
  std::vector<T> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = static_cast<T>(i);
  return values;
}

}  // namespace gradwire::cuda_sim

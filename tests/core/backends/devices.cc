#include "tests/core/backends/devices.h"

#include <stdexcept>
#include <vector>

#include "core/cpu/cpu_device.h"
#include "core/cuda/cuda_device.h"

namespace gradwire::test {
namespace {

Device* OpenCuda() {
  auto device = OpenCudaDevice();
  if (!device.ok()) throw std::runtime_error(device.status().ToString());
  return device->release();
}

std::vector<std::string> DeviceNames() {
  std::vector<std::string> names = {"cpu"};
  if constexpr (GRADWIRE_HAS_CUDA) names.emplace_back("cuda");
  return names;
}

}  // namespace

Device& DeviceTest::device() {
  if (GetParam() == "cuda") {
    static Device* const kCuda = OpenCuda();
    return *kCuda;
  }
  static Device* const kCpu = OpenCpuDevice().release();
  return *kCpu;
}

INSTANTIATE_TEST_SUITE_P(On, DeviceTest, testing::ValuesIn(DeviceNames()),
                         [](const auto& each) { return each.param; });

}  // namespace gradwire::test

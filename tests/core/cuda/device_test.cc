// The CUDA device's own mechanisms, on a real card or under the simulator.
#include <gmock/gmock.h>

#include <thread>

#include "core/cuda/cuda_device.h"
#include "tests/core/cuda/loaded_call.h"
#include "tests/support/random_graph.h"

namespace gradwire::test {
namespace {

using enum DType;

TEST(CudaDeviceTest, ReplaysSeeNewInputsAndNewFaults) {
  const auto device = OpenCudaDevice().value();
  const LoadedCall loaded(*device, ClassifierCall(50, 0));
  for (int seed = 0; seed < 6; ++seed) {
    Call call = ClassifierCall(50, seed);
    CallStats stats;
    EXPECT_TRUE(IsClose(loaded.Run(call.tensors, stats).value(), ExpectedLoss(call)));
    call.tensors["y"] = MakeVector(kInt64, std::vector<double>(50, 5));
    EXPECT_EQ(loaded.Run(call.tensors, stats).status().code(), absl::StatusCode::kInvalidArgument);
  }
}

TEST(CudaDeviceTest, WideOffsetsGiveTheSameResults) {
  const auto device = OpenCudaDevice({.max_32_bit_offset = 0}).value();
  for (int seed = 0; seed < 10; ++seed) {
    EXPECT_TRUE(MatchesReference(*device, RandomGraph(seed, {.max_elements = 3000})));
  }
}

TEST(CudaDeviceTest, TransfersLargerThanTheStagingGoInChunks) {
  const auto device = OpenCudaDevice({.staging_bytes = 1000}).value();
  Random random(1);
  const Tensors tensors = {{"a", random.Tensor(kFloat32, {1201})},
                           {"b", random.Tensor(kFloat64, {3})},
                           {"none", random.Tensor(kUInt8, {0})}};
  EXPECT_TRUE(MatchesReference(*device, {.text = "x = a * 2\ny = a[:, None] + b\nz = none + 1",
                                         .tensors = tensors,
                                         .outputs = {"x", "z", "y"}}));

  const std::string &a = tensors.at("a").bytes, &b = tensors.at("b").bytes;
  CallStats stats;
  const auto buffers = device->Upload({b, a, "", a}, stats).value();
  EXPECT_THAT(device->Download(buffers, stats).value(), testing::ElementsAre(b, a, "", a));
}

TEST(CudaDeviceTest, KernelsOutliveTheirEviction) {
  const auto device = OpenCudaDevice({.kernel_cache_bytes = 1}).value();
  const Call call = ClassifierCall(9, 1);
  const LoadedCall loaded(*device, call);
  EXPECT_TRUE(MatchesReference(*device, call));
  CallStats stats;
  EXPECT_TRUE(IsClose(loaded.Run(call.tensors, stats).value(), ExpectedLoss(call)));
}

TEST(CudaDeviceTest, ThreadsLoadAndRunAtOnce) {
  const auto device = OpenCudaDevice().value();
  std::vector<std::jthread> threads;
  threads.reserve(6);
  for (int thread = 0; thread < 6; ++thread) {
    threads.emplace_back([&, thread] {
      const Call call = ClassifierCall(20 + thread % 2, thread);
      const LoadedCall loaded(*device, call);
      for (int repeat = 0; repeat < 5; ++repeat) {
        CallStats stats;
        EXPECT_TRUE(IsClose(loaded.Run(call.tensors, stats).value(), ExpectedLoss(call)));
      }
    });
  }
}

TEST(CudaDeviceTest, ACallPastTheMemoryLimitFailsAlone) {
  const auto device = OpenCudaDevice({.memory_limit_bytes = 1 << 20}).value();
  EXPECT_EQ(RunOnDevice(*device, ClassifierCall(100'000, 1)).status().code(),
            absl::StatusCode::kResourceExhausted);
  EXPECT_EQ(device->memory_usage().used_bytes, 0);
  EXPECT_TRUE(MatchesReference(*device, ClassifierCall(10, 1)));
}

TEST(CudaDeviceTest, AMissingCardIsNamed) {
  EXPECT_THAT(std::string(OpenCudaDevice({.ordinal = 99}).status().message()),
              testing::HasSubstr("no cuda:99"));
}

}  // namespace
}  // namespace gradwire::test

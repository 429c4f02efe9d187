#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <iostream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tests/cuda_sim/tests/fixture.h"

namespace gradwire::cuda_sim {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsNan;

CUresult OnAnotherThread(CUcontext context, const std::function<CUresult()>& call) {
  CUresult result = CUDA_SUCCESS;
  std::thread([&] {
    cuCtxSetCurrent(context);
    result = call();
  }).join();
  return result;
}

class DriverTest : public SimulatorTest {
 protected:
  DriverTest() {
    Load(R"(
      KERNEL __launch_bounds__(256) increment(float* x) { x[threadIdx.x] += 1; }
      KERNEL nothing() {})");
    GW_EXPECT_CUDA_OK(cuMemHostAlloc(reinterpret_cast<void**>(&pinned_), kBytes, 0));
    std::fill_n(pinned_, 32, 5.0F);
    GW_EXPECT_CUDA_OK(Wait());
    control_.Reset();
  }

  ~DriverTest() override { cuMemFreeHost(pinned_); }

  CUresult BeginCapture() {
    return cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  }

  CUresult EndCapture() {
    CUgraph graph = nullptr;
    const CUresult result = cuStreamEndCapture(stream_, &graph);
    if (result != CUDA_SUCCESS) return result;
    GW_EXPECT_CUDA_OK(cuGraphInstantiate(&executable_, graph, 0));
    return cuGraphDestroy(graph);
  }

  void Capture(const std::function<CUresult()>& calls) {
    GW_EXPECT_CUDA_OK(BeginCapture());
    GW_EXPECT_CUDA_OK(calls());
    GW_EXPECT_CUDA_OK(EndCapture());
  }

  CUresult Replay() {
    GW_EXPECT_CUDA_OK(cuGraphLaunch(executable_, stream_));
    return Wait();
  }

  static constexpr size_t kBytes = 32 * sizeof(float);
  CUdeviceptr x_ = Upload(std::vector<float>(32, 1));
  float* pinned_ = nullptr;
  CUgraphExec executable_ = nullptr;
};

TEST_F(DriverTest, MissingSynchronisationLeavesStaleData) {
  GW_EXPECT_CUDA_OK(Launch("increment", {}, x_));
  GW_EXPECT_CUDA_OK(cuMemcpyDtoHAsync(pinned_, x_, kBytes, stream_));
  EXPECT_EQ(pinned_[0], 5);
  GW_EXPECT_CUDA_OK(Wait());
  EXPECT_EQ(pinned_[0], 2);
}

TEST_F(DriverTest, WaitingForOneStreamDoesNotRunAnother) {
  CUstream other = nullptr;
  GW_EXPECT_CUDA_OK(cuStreamCreate(&other, CU_STREAM_NON_BLOCKING));
  GW_EXPECT_CUDA_OK(cuMemsetD8Async(x_, 0, kBytes, other));
  EXPECT_THAT(Download<float>(x_, 32), Each(1));
  GW_EXPECT_CUDA_OK(cuStreamSynchronize(other));
  EXPECT_THAT(Download<float>(x_, 32), Each(0));
  GW_EXPECT_CUDA_OK(cuStreamDestroy(other));
}

TEST_F(DriverTest, StagingBufferReusedTooEarlyIsCaught) {
  GW_EXPECT_CUDA_OK(cuMemcpyHtoDAsync(x_, pinned_, kBytes, stream_));
  GW_EXPECT_CUDA_OK(Wait());
  pinned_[31] = 6;
  GW_EXPECT_CUDA_OK(cuMemcpyHtoDAsync(x_, pinned_, kBytes, stream_));
  pinned_[31] = 7;
  EXPECT_TRUE(Caught(Wait(), CUDA_ERROR_LAUNCH_FAILED, "changed a pinned buffer"));
}

TEST_F(DriverTest, StreamMayPassItsOwnDataThroughAStagingBuffer) {
  const CUdeviceptr y = Allocate(kBytes);
  GW_EXPECT_CUDA_OK(cuMemcpyDtoHAsync(pinned_, x_, kBytes, stream_));
  GW_EXPECT_CUDA_OK(cuMemcpyHtoDAsync(y, pinned_, kBytes, stream_));
  EXPECT_THAT(Download<float>(y, 32), Each(1));
}

TEST_F(DriverTest, DownloadOfUnwrittenMemoryIsPoisonOrAFault) {
  const CUdeviceptr y = Allocate(8);
  GW_EXPECT_CUDA_OK(cuMemcpyDtoHAsync(pinned_, y, 8, stream_));
  EXPECT_TRUE(Caught(Wait(), CUDA_ERROR_LAUNCH_FAILED, "only unwritten memory"));
  GW_EXPECT_CUDA_OK(cuMemsetD8Async(y, 0, 4, stream_));
  EXPECT_THAT(Download<float>(y, 2), ElementsAre(0, IsNan()));
}

TEST_F(DriverTest, CopiesStayInsideBothBuffers) {
  const CUdeviceptr large = Allocate(2 * kBytes);
  EXPECT_TRUE(Caught(cuMemcpyHtoDAsync(x_ + 1, pinned_, kBytes, stream_), CUDA_ERROR_INVALID_VALUE,
                     "out of bounds"));
  EXPECT_TRUE(Caught(cuMemcpyHtoDAsync(large, pinned_ + 1, kBytes, stream_),
                     CUDA_ERROR_INVALID_VALUE, "overruns a pinned buffer"));
  EXPECT_TRUE(Caught(cuMemsetD8Async(x_, 0, kBytes + 1, stream_), CUDA_ERROR_INVALID_VALUE,
                     "out of bounds"));
}

TEST_F(DriverTest, BadAllocationsAndFreesAreRefused) {
  CUdeviceptr y = 0;
  EXPECT_TRUE(Caught(cuMemAlloc(&y, 0), CUDA_ERROR_INVALID_VALUE, "size is 0"));
  EXPECT_TRUE(Caught(cuMemAlloc(&y, size_t{1} << 50), CUDA_ERROR_OUT_OF_MEMORY, "bytes wanted"));
  GW_EXPECT_CUDA_OK(cuMemAlloc(&y, 1));
  GW_EXPECT_CUDA_OK(cuMemFree(y));
  EXPECT_TRUE(Caught(cuMemFree(y), CUDA_ERROR_INVALID_VALUE, "live allocation"));
}

TEST_F(DriverTest, LaunchLimitsAreEnforced) {
  GW_EXPECT_CUDA_OK(Execute("nothing", {1, 1024}));
  GW_EXPECT_CUDA_OK(Execute("nothing", {1, 1, 65535}));
  EXPECT_TRUE(Caught(Launch("nothing", {1, 1025}), CUDA_ERROR_INVALID_VALUE, "block"));
  EXPECT_TRUE(Caught(Launch("nothing", {1, 1, 65536}), CUDA_ERROR_INVALID_VALUE, "grid"));
  EXPECT_TRUE(Caught(Launch("nothing", {0, 1}), CUDA_ERROR_INVALID_VALUE, "grid"));
  EXPECT_TRUE(Caught(Launch("increment", {1, 257}, x_), CUDA_ERROR_INVALID_VALUE, "the 256 that"));
}

TEST_F(DriverTest, EachThreadNeedsACurrentContext) {
  const auto wait = [&] { return Wait(); };
  GW_EXPECT_CUDA_OK(OnAnotherThread(context_, wait));
  EXPECT_TRUE(
      Caught(OnAnotherThread(nullptr, wait), CUDA_ERROR_INVALID_CONTEXT, "no current context"));
}

TEST_F(DriverTest, ReleasedContextIsUnusable) {
  GW_EXPECT_CUDA_OK(cuDevicePrimaryCtxRelease(0));
  EXPECT_TRUE(Caught(Wait(), CUDA_ERROR_CONTEXT_IS_DESTROYED, "released"));
  GW_EXPECT_CUDA_OK(cuDevicePrimaryCtxRetain(&context_, 0));
}

TEST_F(DriverTest, FaultIsStickyAndStopsLaterWork) {
  GW_EXPECT_CUDA_OK(Launch("increment", {1, 33}, x_));
  GW_EXPECT_CUDA_OK(Launch("nothing", {}));
  EXPECT_EQ(Wait(), CUDA_ERROR_ILLEGAL_ADDRESS);
  CUdeviceptr y = 0;
  EXPECT_EQ(cuMemAlloc(&y, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(Launch("nothing", {}), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(control_.counters().launches, 1);
  EXPECT_TRUE(Caught(Wait(), CUDA_ERROR_ILLEGAL_ADDRESS, "kernel increment"));
}

TEST_F(DriverTest, GraphReplaysCopiesAndKernelsAndCountsThem) {
  Capture([&] {
    GW_EXPECT_CUDA_OK(cuMemcpyHtoDAsync(x_, pinned_, kBytes, stream_));
    GW_EXPECT_CUDA_OK(cuMemsetD8Async(x_, 0, 4, stream_));
    GW_EXPECT_CUDA_OK(Launch("increment", {}, x_));
    return cuMemcpyDtoHAsync(pinned_, x_, kBytes, stream_);
  });
  const int64_t live_bytes = control_.counters().live_bytes;
  EXPECT_EQ(control_.counters(), Counters{.live_bytes = live_bytes});
  GW_EXPECT_CUDA_OK(Replay());
  pinned_[2] = 10;
  GW_EXPECT_CUDA_OK(Replay());
  EXPECT_THAT(std::vector(pinned_, pinned_ + 3), ElementsAre(1, 7, 11));
  const Counters expected{.launches = 2,
                          .memsets = 2,
                          .graph_launches = 2,
                          .transfers = 4,
                          .host_waits = 2,
                          .live_bytes = live_bytes};
  EXPECT_EQ(control_.counters(), expected);
  GW_EXPECT_CUDA_OK(cuGraphExecDestroy(executable_));
  EXPECT_TRUE(Caught(cuGraphLaunch(executable_, stream_), CUDA_ERROR_INVALID_HANDLE, "destroyed"));
}

TEST_F(DriverTest, GraphOverFreedMemoryIsCaught) {
  CUdeviceptr y = 0;
  GW_EXPECT_CUDA_OK(cuMemAlloc(&y, 4));
  Capture([&] { return cuMemsetD8Async(y, 0, 4, stream_); });
  GW_EXPECT_CUDA_OK(Replay());
  GW_EXPECT_CUDA_OK(cuMemFree(y));
  EXPECT_TRUE(Caught(Replay(), CUDA_ERROR_ILLEGAL_ADDRESS, "was freed"));
}

TEST_F(DriverTest, GraphOverAFreedStagingBufferIsCaught) {
  Capture([&] { return cuMemcpyHtoDAsync(x_, pinned_, kBytes, stream_); });
  GW_EXPECT_CUDA_OK(Replay());
  GW_EXPECT_CUDA_OK(cuMemFreeHost(std::exchange(pinned_, nullptr)));
  EXPECT_TRUE(Caught(Replay(), CUDA_ERROR_ILLEGAL_ADDRESS, "pinned buffer that was freed"));
}

TEST_F(DriverTest, GraphOverAnUnloadedModuleIsCaught) {
  Capture([&] { return Launch("nothing", {}); });
  GW_EXPECT_CUDA_OK(Replay());
  GW_EXPECT_CUDA_OK(cuModuleUnload(std::exchange(module_, nullptr)));
  EXPECT_TRUE(Caught(Replay(), CUDA_ERROR_LAUNCH_FAILED, "unloaded"));
}

TEST_F(DriverTest, WaitingOrAllocatingSpoilsACapture) {
  CUdeviceptr y = 0;
  for (const bool allocates : {false, true}) {
    GW_EXPECT_CUDA_OK(BeginCapture());
    EXPECT_EQ(allocates ? cuMemAlloc(&y, 4) : Wait(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    EXPECT_EQ(Launch("nothing", {}), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    EXPECT_TRUE(Caught(EndCapture(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "spoiled"));
    GW_EXPECT_CUDA_OK(Execute("nothing", {}));
  }
}

TEST_F(DriverTest, OnlyGlobalCaptureForbidsAllocationInOtherThreads) {
  CUdeviceptr y = 0;
  const auto allocate = [&] {
    return OnAnotherThread(context_, [&] { return cuMemAlloc(&y, 4); });
  };
  Capture(allocate);
  GW_EXPECT_CUDA_OK(cuMemFree(y));
  GW_EXPECT_CUDA_OK(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_EQ(allocate(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_TRUE(Caught(EndCapture(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "spoiled"));
}

TEST_F(DriverTest, CaptureEndsOnTheThreadThatBeganIt) {
  GW_EXPECT_CUDA_OK(BeginCapture());
  EXPECT_TRUE(Caught(OnAnotherThread(context_, [&] { return EndCapture(); }),
                     CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread"));
  GW_EXPECT_CUDA_OK(EndCapture());
}

TEST_F(DriverTest, ChosenAllocationFailsAndOthersAreCounted) {
  const int64_t live_bytes = control_.counters().live_bytes;
  control_.FailAllocation(2);
  Allocate(10);
  CUdeviceptr y = 0;
  const CUresult second = cuMemAlloc(&y, 100);
  Allocate(1000);
  EXPECT_EQ(control_.counters(), (Counters{.allocations = 2, .live_bytes = live_bytes + 1010}));
  EXPECT_TRUE(Caught(second, CUDA_ERROR_OUT_OF_MEMORY, "on demand"));
}

TEST_F(DriverTest, DeviceIsLostOnDemand) {
  control_.LoseDevice();
  EXPECT_TRUE(Caught(Launch("nothing", {}), CUDA_ERROR_LAUNCH_FAILED, "lost"));
  control_.LoseDeviceAtLaunch(2);
  GW_EXPECT_CUDA_OK(Execute("nothing", {}));
  EXPECT_TRUE(Caught(Execute("nothing", {}), CUDA_ERROR_LAUNCH_FAILED, "lost"));
}

TEST_F(DriverTest, UnknownInstructionsAndModifiersAreRefused) {
  const auto load = [](const std::string& instruction) {
    const std::string ptx = ".entry k() {\n.reg .b32 %r<2>;\n" + instruction + ";\n}";
    CUmodule loaded = nullptr;
    const CUresult result = cuModuleLoadData(&loaded, ptx.c_str());
    return result == CUDA_SUCCESS ? cuModuleUnload(loaded) : result;
  };
  GW_EXPECT_CUDA_OK(load("add.s32 %r0, %r1, 1"));
  for (const std::string instruction :
       {"sad.s32 %r0, %r1, 1, 2", "add.sat.s32 %r0, %r1, 1", "add.s64 %r0, %r1, 1", "membar.gl",
        "add.ftz.f16 %r0, %r1, %r1", "testp.ftz.f32 %r0, %r1", "mov.u32 %r0, %clock"}) {
    EXPECT_TRUE(Caught(load(instruction), CUDA_ERROR_INVALID_PTX, "kernel k, PTX line 3: unknown"))
        << instruction;
  }
}

TEST_F(DriverTest, UnknownCallsAreRefused) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  EXPECT_NE(dlsym(driver, "cuMemAlloc_v2"), nullptr);
  EXPECT_EQ(dlsym(driver, "cuMemAlloc"), nullptr) << "That is the 32-bit function.";
  int value = 0;
  EXPECT_TRUE(Caught(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 0),
                     CUDA_ERROR_NOT_SUPPORTED, "unknown attribute"));
}

// The simulator reads its settings once, so this runs in a process of its own.
[[noreturn]] void RunWithSettings(const std::string& counters_path) {
  setenv("GRADWIRE_SIM_COUNTERS_FILE", counters_path.c_str(), 1);
  setenv("GRADWIRE_SIM_MEMORY_BYTES", "100", 1);
  setenv("GRADWIRE_SIM_FAIL_ALLOCATION", "1", 1);
  setenv("GRADWIRE_SIM_LOSE_DEVICE_AT_LAUNCH", "2", 1);
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CUdeviceptr address = 0;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  cuModuleLoadData(&module, ".entry k() { ret; }");
  cuModuleGetFunction(&function, module, "k");
  for (const size_t size_bytes : {10, 60, 60}) {
    cuMemAlloc(&address, size_bytes);
    cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr);
  }
  cuStreamSynchronize(stream);
  std::cerr << std::ifstream(counters_path).rdbuf();
  std::remove(counters_path.c_str());
  std::_Exit(0);
}

TEST(SettingsTest, EnvironmentSetsMemoryFailuresAndTheCountersFile) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(RunWithSettings(testing::TempDir() + "counters." + std::to_string(getpid())),
              testing::ExitedWithCode(0),
              "out of memory, on demand.*60 bytes wanted and 40 free.*lost.*"
              R"(\{"launches": 1, "memsets": 0, "graph_launches": 0, "transfers": 0, )"
              R"("host_waits": 1, "allocations": 1, "modules_loaded": 1, "live_bytes": 60\})");
}

}  // namespace
}  // namespace gradwire::cuda_sim

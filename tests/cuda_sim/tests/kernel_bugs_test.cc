// Each test runs a correct kernel, and then its twin with one bug planted.
#include <vector>

#include "tests/cuda_sim/tests/fixture.h"

namespace gradwire::cuda_sim {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

class AccessBugTest : public SimulatorTest {
 protected:
  AccessBugTest() {
    Load(R"(
      KERNEL copy(const float* x, float* y, int count) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < count) y[i] = x[i];
      }
      KERNEL copy4(const float4* x, float4* y) { y[threadIdx.x] = x[threadIdx.x]; }
      KERNEL stage(float* y, int written, int read) {
        __shared__ float tile[32], neighbour[32];
        if (blockIdx.x == 0 || threadIdx.x < written) tile[threadIdx.x] = 1;
        neighbour[threadIdx.x] = 2;
        __syncthreads();
        y[blockIdx.x * 32 + threadIdx.x] = tile[read] + neighbour[31 - threadIdx.x];
      }
      KERNEL pick(const float* x, float* y, int index) {
        float own[16];
        for (int i = 0; i < 16; ++i) own[i] = x[i];
        y[threadIdx.x] = own[index];
      })");
  }

  CUdeviceptr x_ = Upload(Counting<float>(256));
};

TEST_F(AccessBugTest, HostCannotReadDeviceMemory) {
  EXPECT_THAT(Download<float>(x_, 2), ElementsAre(0, 1));
  EXPECT_DEATH(static_cast<void>(*reinterpret_cast<volatile float*>(x_)), "");
}

TEST_F(AccessBugTest, OverrunByOneIsCaughtWithItsPlace) {
  const CUdeviceptr y = Allocate(100 * sizeof(float));
  GW_EXPECT_CUDA_OK(Execute("copy", {2, 64}, x_, y, 100));
  EXPECT_TRUE(Caught(Execute("copy", {2, 64}, x_, y, 101), CUDA_ERROR_ILLEGAL_ADDRESS,
                     "kernel copy, PTX line [0-9]+, block \\(1, 0, 0\\), thread 36: 4 bytes at "
                     "0x[0-9a-f]+: out of bounds, at offset 400 of an allocation of 400 bytes"));
}

TEST_F(AccessBugTest, UnderrunIsCaught) {
  const CUdeviceptr y = Allocate(128);
  GW_EXPECT_CUDA_OK(Execute("copy", {}, x_, y, 32));
  EXPECT_TRUE(Caught(Execute("copy", {}, x_ - 4, y, 32), CUDA_ERROR_ILLEGAL_ADDRESS, "offset -4 "));
}

TEST_F(AccessBugTest, MisalignedFloat4IsCaught) {
  const CUdeviceptr y = Allocate(512);
  GW_EXPECT_CUDA_OK(Execute("copy4", {}, x_ + 16, y));
  EXPECT_TRUE(Caught(Execute("copy4", {}, x_ + 8, y), CUDA_ERROR_MISALIGNED_ADDRESS,
                     "misaligned read of 16 bytes"));
}

TEST_F(AccessBugTest, HostPointerInAKernelIsCaught) {
  std::vector<float> host(32);
  GW_EXPECT_CUDA_OK(Execute("copy", {}, x_, Upload(host), 32));
  EXPECT_TRUE(Caught(Execute("copy", {}, x_, host.data(), 32), CUDA_ERROR_ILLEGAL_ADDRESS,
                     "not a device address"));
}

TEST_F(AccessBugTest, UseAfterFreeIsCaught) {
  CUdeviceptr y = 0;
  GW_EXPECT_CUDA_OK(cuMemAlloc(&y, 128));
  GW_EXPECT_CUDA_OK(Execute("copy", {}, x_, y, 32));
  GW_EXPECT_CUDA_OK(cuMemFree(y));
  Allocate(128);
  EXPECT_TRUE(Caught(Execute("copy", {}, x_, y, 32), CUDA_ERROR_ILLEGAL_ADDRESS, "was freed"));
}

TEST_F(AccessBugTest, ReadOfUnwrittenMemoryIsCaught) {
  const CUdeviceptr part = Allocate(128);
  GW_EXPECT_CUDA_OK(Execute("copy", {}, x_, part, 20));
  GW_EXPECT_CUDA_OK(Execute("copy", {}, part, x_, 20));
  EXPECT_TRUE(Caught(Execute("copy", {}, part, x_, 21), CUDA_ERROR_LAUNCH_FAILED,
                     "thread 20: read of unwritten memory .* offset 80 "));
}

TEST_F(AccessBugTest, SharedMemoryIsUnwrittenAtTheStartOfEachBlock) {
  GW_EXPECT_CUDA_OK(Execute("stage", {2, 32}, x_, 8, 7));
  EXPECT_TRUE(Caught(Execute("stage", {2, 32}, x_, 8, 8), CUDA_ERROR_LAUNCH_FAILED,
                     "block \\(1, 0, 0\\).* unwritten .* shared variable .*tile"));
}

TEST_F(AccessBugTest, OverrunOfASharedArrayDoesNotReachItsNeighbour) {
  GW_EXPECT_CUDA_OK(Execute("stage", {}, x_, 32, 31));
  EXPECT_TRUE(Caught(Execute("stage", {}, x_, 32, 32), CUDA_ERROR_ILLEGAL_ADDRESS,
                     "offset 128 of shared variable .*tile"));
}

TEST_F(AccessBugTest, OverrunOfLocalMemoryIsCaught) {
  const CUdeviceptr y = Allocate(128);
  GW_EXPECT_CUDA_OK(Execute("pick", {}, x_, y, 15));
  EXPECT_THAT(Download<float>(y, 32), Each(15));
  EXPECT_TRUE(Caught(Execute("pick", {}, x_, y, 16), CUDA_ERROR_ILLEGAL_ADDRESS, "local memory"));
}

class RaceTest : public SimulatorTest {
 protected:
  RaceTest() {
    Load(R"(
      KERNEL reverse_twice(float* x, bool after_write, bool after_read) {
        __shared__ float tile[64];
        float value = x[threadIdx.x];
        tile[threadIdx.x] = 0;
        __syncthreads();
        for (int round = 0; round < 2; ++round) {
          tile[threadIdx.x] = value;
          if (after_write) __syncthreads();
          value = ((volatile float*)tile)[blockDim.x - 1 - threadIdx.x] + tile[0];
          if (after_read) __syncthreads();
        }
        x[threadIdx.x] = value;
      }
      KERNEL count_atomically(float* total) { atomicAdd(total, 1.f); }
      KERNEL count_plainly(float* total) { *total += 1; }
      KERNEL clear_and_count(float* total) {
        if (blockIdx.x == 0 && threadIdx.x == 0) *total = 0;
        __syncthreads();
        atomicAdd(total, 1.f);
      }
      KERNEL shift(const float* x, float* y) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        y[i] = x[i];
      }
      KERNEL overwrite_first(float* x) {
        float first = x[0];
        if (threadIdx.x == blockDim.x - 1) x[0] = first + 1;
        x[1 + threadIdx.x] = first;
      }
      KERNEL mixed_widths(float4* x, int byte) {
        if (threadIdx.x == 0) x[0] = make_float4(1, 2, 3, 4);
        if (threadIdx.x > 0) ((char*)x)[byte + threadIdx.x] = 1;
      }
      KERNEL reread(float* x, const float* cached) {
        x[threadIdx.x] = 1;
        __syncthreads();
        float value;
        asm volatile("ld.global.nc.f32 %0, [%1];" : "=f"(value) : "l"(cached) : "memory");
        x[64 + threadIdx.x] = value;
      })");
  }

  testing::AssertionResult Raced(CUresult result, const std::string& pattern) {
    return Caught(result, CUDA_ERROR_LAUNCH_FAILED, "race at .*" + pattern);
  }

  CUdeviceptr x_ = Upload(Counting<float>(256));
};

TEST_F(RaceTest, MissingBarrierBeforeAReadIsCaught) {
  GW_EXPECT_CUDA_OK(Execute("reverse_twice", {1, 64}, x_, true, true));
  EXPECT_TRUE(Raced(Execute("reverse_twice", {1, 64}, x_, false, true), "shared variable"));
}

TEST_F(RaceTest, MissingBarrierBeforeTheNextWriteIsCaught) {
  GW_EXPECT_CUDA_OK(Execute("reverse_twice", {1, 64}, x_, true, true));
  EXPECT_TRUE(Raced(Execute("reverse_twice", {1, 64}, x_, true, false),
                    "this write is not ordered with the read"));
}

TEST_F(RaceTest, LanesOfOneWarpNeedABarrierToo) {
  GW_EXPECT_CUDA_OK(Execute("reverse_twice", {1, 32}, x_, true, true));
  EXPECT_TRUE(Raced(Execute("reverse_twice", {1, 32}, x_, false, true), "of the same block"));
}

TEST_F(RaceTest, MissingAtomicIsCaught) {
  GW_EXPECT_CUDA_OK(Execute("count_atomically", {3, 50}, x_));
  EXPECT_THAT(Download<float>(x_, 1), ElementsAre(150));
  EXPECT_TRUE(Raced(Execute("count_plainly", {1, 2}, x_), "of the same block"));
  EXPECT_TRUE(Raced(Execute("count_plainly", {2, 1}, x_), "thread 0 of another block"));
}

TEST_F(RaceTest, BarrierDoesNotOrderOtherBlocks) {
  GW_EXPECT_CUDA_OK(Execute("clear_and_count", {1, 64}, x_));
  EXPECT_TRUE(Raced(Execute("clear_and_count", {2, 64}, x_),
                    "this atomic update is not ordered with the write"));
}

TEST_F(RaceTest, PartsOfOneAllocationRaceOnlyWhereTheyOverlap) {
  GW_EXPECT_CUDA_OK(Execute("shift", {2, 32}, x_, x_ + 256));
  GW_EXPECT_CUDA_OK(Execute("shift", {2, 32}, x_ + 256, x_));
  GW_EXPECT_CUDA_OK(Execute("shift", {2, 32}, x_, x_));
  EXPECT_TRUE(Raced(Execute("shift", {2, 32}, x_, x_ + 252), "offset 252 "));
}

TEST_F(RaceTest, RaceIsFoundOnEitherSideOfAPageBoundary) {
  const CUdeviceptr large = Upload(Counting<float>(4096));
  GW_EXPECT_CUDA_OK(Execute("shift", {}, large + 4040, large + 4040 + 128));
  EXPECT_TRUE(Raced(Execute("shift", {}, large + 4040, large + 4040 + 124), "offset 4164 "));
  EXPECT_TRUE(Raced(Execute("shift", {}, large + 4040, large + 4040 - 124), "offset 4040 "));
}

TEST_F(RaceTest, LastOfManyReadersMayNotWrite) {
  GW_EXPECT_CUDA_OK(Execute("overwrite_first", {1, 1}, x_));
  EXPECT_TRUE(Raced(Execute("overwrite_first", {1, 32}, x_), "offset 0 "));
}

TEST_F(RaceTest, RacesAreExactToTheByte) {
  GW_EXPECT_CUDA_OK(Execute("mixed_widths", {}, x_, 15));
  EXPECT_TRUE(Raced(Execute("mixed_widths", {}, x_, 14), "write by thread [01] "));
}

TEST_F(RaceTest, ReadOnlyCacheMayNotSeeWritesOfTheSameLaunch) {
  GW_EXPECT_CUDA_OK(Execute("reread", {}, x_, x_ + 128));
  EXPECT_TRUE(Raced(Execute("reread", {}, x_, x_), "read-only cache"));
}

class WarpBugTest : public SimulatorTest {
 protected:
  WarpBugTest() {
    Load(R"(
      KERNEL swap(int* y, int count) {
        if (threadIdx.x < count) y[threadIdx.x] = __shfl_xor_sync(~0u, threadIdx.x, 1);
      }
      KERNEL swap_before_barrier(int* y, int count) {
        if (threadIdx.x < count) y[threadIdx.x] = __shfl_xor_sync(~0u, threadIdx.x, 1);
        __syncthreads();
        y[32 + threadIdx.x] = 0;
      }
      KERNEL split(int* y, int count) {
        if (threadIdx.x < count) {
          asm volatile("bar.sync 0; // One.");
          y[threadIdx.x] = 1;
        } else {
          y[threadIdx.x] = 2;
          asm volatile("bar.sync 0; // Another.");
        }
      })");
  }

  CUdeviceptr y_ = Allocate(256);
};

TEST_F(WarpBugTest, ShuffleFromALaneThatHasExitedIsCaught) {
  GW_EXPECT_CUDA_OK(Execute("swap", {}, y_, 20));
  EXPECT_TRUE(Caught(Execute("swap", {}, y_, 21), CUDA_ERROR_LAUNCH_FAILED,
                     "thread 20: the shuffle needs lane 21"));
}

TEST_F(WarpBugTest, ShuffleThatSomeLanesSkipIsCaught) {
  GW_EXPECT_CUDA_OK(Execute("swap_before_barrier", {}, y_, 32));
  EXPECT_TRUE(
      Caught(Execute("swap_before_barrier", {}, y_, 20), CUDA_ERROR_LAUNCH_FAILED, "deadlock"));
}

TEST_F(WarpBugTest, DivergentBarriersAreCaught) {
  GW_EXPECT_CUDA_OK(Execute("split", {1, 64}, y_, 64));
  for (const int count : {7, 32}) {
    EXPECT_TRUE(Caught(Execute("split", {1, 64}, y_, count), CUDA_ERROR_LAUNCH_FAILED,
                       "different barriers"));
  }
}

}  // namespace
}  // namespace gradwire::cuda_sim

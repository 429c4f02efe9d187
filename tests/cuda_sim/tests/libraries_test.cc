#include <cublas_v2.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "tests/cuda_sim/tests/fixture.h"

namespace gradwire::cuda_sim {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

using NvrtcTest = SimulatorTest;

constexpr const char* kEmptyKernel = "KERNEL nothing() {}";

TEST_F(NvrtcTest, CompilingWithoutNoCacheIsRefused) {
  const Compiled compiled = CompileCuda(kEmptyKernel, {"-arch=sm_90"});
  EXPECT_EQ(compiled.status, NVRTC_ERROR_INVALID_OPTION);
  EXPECT_THAT(compiled.log, HasSubstr("--no-cache"));
}

TEST_F(NvrtcTest, ErrorsAreTheRealCompilers) {
  const Compiled compiled = CompileCuda("KERNEL k(float* y) { *y = INFINITY; }");
  EXPECT_EQ(compiled.status, NVRTC_ERROR_COMPILATION);
  EXPECT_THAT(compiled.log, HasSubstr("INFINITY"));
}

TEST_F(NvrtcTest, AssemblerOptionsReachTheRealAssembler) {
  const auto compile = [](const char* registers) {
    return CompileCuda(R"(
      KERNEL hoard(volatile float* x) {
        float held[64];
        for (int i = 0; i < 64; ++i) held[i] = x[i];
        for (int i = 0; i < 64; ++i) x[i] = held[63 - i];
      })",
                       {"--no-cache", "-arch=sm_90", "--ptxas-options=-warn-spills",
                        "--ptxas-options=-Werror", registers});
  };
  EXPECT_EQ(compile("--maxrregcount=128").status, NVRTC_SUCCESS);
  const Compiled spilled = compile("--maxrregcount=24");
  EXPECT_EQ(spilled.status, NVRTC_ERROR_COMPILATION);
  EXPECT_THAT(spilled.log, HasSubstr("spill"));
}

TEST_F(NvrtcTest, CubinRunsOnlyOnItsArchitecture) {
  EXPECT_EQ(CompileCuda(kEmptyKernel, {"--no-cache", "-arch=compute_90"}).cubin, "");
  const Compiled compiled = CompileCuda(kEmptyKernel, {"--no-cache", "-arch=sm_80"});
  EXPECT_TRUE(Caught(cuModuleLoadData(&module_, compiled.cubin.data()),
                     CUDA_ERROR_NO_BINARY_FOR_GPU, "sm_80"));
}

TEST_F(NvrtcTest, SkippingTheAssemblerDoesNotLiftItsLimitOnSharedMemory) {
  const Compiled compiled = CompileCuda(R"(
    KERNEL k(float* x) {
      __shared__ float tile[12289];
      tile[threadIdx.x] = *x;
      __syncthreads();
      *x = tile[1];
    })");
  EXPECT_TRUE(Caught(cuModuleLoadData(&module_, compiled.cubin.data()), CUDA_ERROR_INVALID_PTX,
                     "static shared memory"));
}

TEST_F(NvrtcTest, ThreadsShareOneCacheEntryAndADamagedOneIsReplaced) {
  const std::filesystem::path folder = testing::TempDir() + "nvrtc." + std::to_string(getpid());
  setenv("GRADWIRE_SIM_CACHE_DIR", folder.c_str(), 1);
  std::vector<std::string> cubins(4);
  std::vector<std::thread> threads;
  threads.reserve(cubins.size());
  for (std::string& cubin : cubins) {
    threads.emplace_back([&] { cubin = CompileCuda(kEmptyKernel).cubin; });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(cubins, Each(HasSubstr(".entry nothing")));

  const std::vector<std::filesystem::path> entries(std::filesystem::directory_iterator(folder), {});
  ASSERT_EQ(entries.size(), 1);
  std::fstream(entries[0]).seekp(-2, std::ios::end) << '@';
  EXPECT_THAT(CompileCuda(kEmptyKernel).cubin, HasSubstr("@")) << "The entry was not used.";
  std::filesystem::resize_file(entries[0], std::filesystem::file_size(entries[0]) - 1);
  EXPECT_EQ(CompileCuda(kEmptyKernel).cubin, cubins[0]);
  unsetenv("GRADWIRE_SIM_CACHE_DIR");
  std::filesystem::remove_all(folder);
}

struct Matrix {
  CUdeviceptr address;
  int leading_dimension;
  int batch_stride = 0;
  cublasOperation_t operation = CUBLAS_OP_N;
};

class CublasTest : public SimulatorTest {
 protected:
  CublasTest() {
    EXPECT_EQ(cublasCreate(&handle_), CUBLAS_STATUS_SUCCESS);
    EXPECT_EQ(cublasSetStream(handle_, stream_), CUBLAS_STATUS_SUCCESS);
  }
  ~CublasTest() override { cublasDestroy(handle_); }

  // (2 x k) times (k x 2).
  template <typename T = float>
  cublasStatus_t Multiply(Matrix left, Matrix right, Matrix result, int k = 3, int batches = 1) {
    const T one = 1;
    const T zero = 0;
    const cudaDataType type = sizeof(T) == 8 ? CUDA_R_64F : CUDA_R_32F;
    const auto pointer = [](const Matrix& m) { return reinterpret_cast<void*>(m.address); };
    return cublasGemmStridedBatchedEx(
        handle_, left.operation, right.operation, 2, 2, k, &one, pointer(left), type,
        left.leading_dimension, left.batch_stride, pointer(right), type, right.leading_dimension,
        right.batch_stride, &zero, pointer(result), type, result.leading_dimension,
        result.batch_stride, batches, sizeof(T) == 8 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
        CUBLAS_GEMM_DEFAULT);
  }

  cublasHandle_t handle_ = nullptr;
  CUdeviceptr x_ = Upload(Counting<float>(12));
  CUdeviceptr c_ = Allocate(64);
};

TEST_F(CublasTest, MatricesAreColumnMajorAndBatchesMayShareOne) {
  EXPECT_EQ(Multiply({x_, 2, 0}, {x_, 3, 6}, {c_, 2, 4}, 3, 2), CUBLAS_STATUS_SUCCESS);
  EXPECT_THAT(Download<float>(c_, 8), ElementsAre(10, 13, 28, 40, 46, 67, 64, 94));
  EXPECT_EQ(control_.counters().launches, 1);
}

TEST_F(CublasTest, TransposesDoublesWithPadding) {
  const CUdeviceptr y = Upload(Counting<double>(8));
  Multiply<double>({y, 4, 0, CUBLAS_OP_T}, {y, 3, 0, CUBLAS_OP_T}, {c_, 2});
  EXPECT_THAT(Download<double>(c_, 4), ElementsAre(15, 51, 18, 66));
}

TEST_F(CublasTest, EmptyInnerDimensionGivesZeros) {
  Multiply({0, 2}, {0, 1}, {c_, 2}, 0);
  EXPECT_THAT(Download<float>(c_, 4), Each(0));
}

TEST_F(CublasTest, ProductIsCapturedLikeAKernel) {
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  GW_EXPECT_CUDA_OK(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  Multiply({x_, 2}, {x_, 3}, {c_, 2});
  GW_EXPECT_CUDA_OK(cuStreamEndCapture(stream_, &graph));
  GW_EXPECT_CUDA_OK(Wait());
  EXPECT_EQ(control_.counters().launches, 0);
  GW_EXPECT_CUDA_OK(cuGraphInstantiate(&executable, graph, 0));
  GW_EXPECT_CUDA_OK(cuGraphLaunch(executable, stream_));
  EXPECT_THAT(Download<float>(c_, 4), ElementsAre(10, 13, 28, 40));
}

TEST_F(CublasTest, BadArgumentsAreRefusedAtOnce) {
  EXPECT_EQ(Multiply({x_, 1}, {x_, 3}, {c_, 2}), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_THAT(control_.last_fault(), HasSubstr("leading dimension of A is 1"));
  EXPECT_EQ(Multiply({x_, 2}, {x_, 0}, {c_, 2}, 0), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(cublasSetWorkspace(handle_, reinterpret_cast<void*>(c_ + 16), 16),
            CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(cublasSetMathMode(handle_, CUBLAS_TF32_TENSOR_OP_MATH), CUBLAS_STATUS_NOT_SUPPORTED);
  control_.Reset();
}

TEST_F(CublasTest, BadMatricesAreCaughtWhenTheProductRuns) {
  GW_EXPECT_CUDA_OK(Wait());
  Multiply({x_, 6}, {x_, 3}, {c_, 2});
  EXPECT_TRUE(Caught(Wait(), CUDA_ERROR_ILLEGAL_ADDRESS, "column of A .* out of bounds"));
  Multiply({x_, 2}, {Allocate(24), 3}, {c_, 2});
  EXPECT_TRUE(Caught(Wait(), CUDA_ERROR_LAUNCH_FAILED, "B includes unwritten memory"));
  Multiply({x_, 2}, {x_, 3}, {c_ + 2, 2});
  EXPECT_TRUE(Caught(Wait(), CUDA_ERROR_MISALIGNED_ADDRESS, "C is misaligned"));
}

TEST_F(CublasTest, ResultMayTouchAnInputButNotOverlapIt) {
  Multiply({x_, 2}, {x_, 3}, {x_ + 24, 2});
  GW_EXPECT_CUDA_OK(Wait());
  Multiply({x_, 2}, {x_, 3}, {x_ + 20, 2});
  EXPECT_TRUE(Caught(Wait(), CUDA_ERROR_LAUNCH_FAILED, "C overlaps"));
  Multiply({x_, 2}, {x_, 3}, {c_, 2, 0}, 3, 2);
  EXPECT_TRUE(Caught(Wait(), CUDA_ERROR_LAUNCH_FAILED, "C overlaps"));
}

}  // namespace
}  // namespace gradwire::cuda_sim

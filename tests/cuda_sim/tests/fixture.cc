#include "tests/cuda_sim/tests/fixture.h"

namespace gradwire::cuda_sim {

Compiled CompileCuda(const std::string& source, std::vector<const char*> options) {
  options.push_back("-DKERNEL=extern \"C\" __global__ void");
  nvrtcProgram program = nullptr;
  EXPECT_EQ(nvrtcCreateProgram(&program, source.c_str(), "test.cu", 0, nullptr, nullptr),
            NVRTC_SUCCESS);
  Compiled compiled{nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data())};
  size_t size_bytes = 0;
  nvrtcGetProgramLogSize(program, &size_bytes);
  compiled.log.resize(size_bytes);
  nvrtcGetProgramLog(program, compiled.log.data());
  nvrtcGetCUBINSize(program, &size_bytes);
  compiled.cubin.resize(size_bytes);
  nvrtcGetCUBIN(program, compiled.cubin.data());
  nvrtcDestroyProgram(&program);
  return compiled;
}

SimulatorTest::SimulatorTest() {
  control_.Reset();
  GW_EXPECT_CUDA_OK(cuInit(0));
  GW_EXPECT_CUDA_OK(cuDevicePrimaryCtxRetain(&context_, 0));
  GW_EXPECT_CUDA_OK(cuCtxSetCurrent(context_));
  GW_EXPECT_CUDA_OK(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING));
}

SimulatorTest::~SimulatorTest() {
  GW_EXPECT_CUDA_OK(cuStreamDestroy(stream_));
  for (const CUdeviceptr address : allocations_) cuMemFree(address);
  if (module_ != nullptr) cuModuleUnload(module_);
  GW_EXPECT_CUDA_OK(cuDevicePrimaryCtxRelease(0));
  EXPECT_EQ(control_.last_fault(), "") << "The test did not expect this.";
}

void SimulatorTest::Load(const std::string& source) {
  const Compiled compiled = CompileCuda(source);
  ASSERT_EQ(compiled.status, NVRTC_SUCCESS) << compiled.log;
  GW_EXPECT_CUDA_OK(cuModuleLoadData(&module_, compiled.cubin.data()));
}

CUdeviceptr SimulatorTest::Allocate(size_t size_bytes) {
  CUdeviceptr address = 0;
  GW_EXPECT_CUDA_OK(cuMemAlloc(&address, size_bytes));
  return allocations_.emplace_back(address);
}

CUresult SimulatorTest::LaunchWith(const std::string& name, Geometry geometry, void** arguments) {
  CUfunction function = nullptr;
  const CUresult result = cuModuleGetFunction(&function, module_, name.c_str());
  if (result != CUDA_SUCCESS) return result;
  return cuLaunchKernel(function, geometry.blocks, geometry.block_rows, 1, geometry.threads, 1, 1,
                        0, stream_, arguments, nullptr);
}

testing::AssertionResult SimulatorTest::Caught(CUresult result, CUresult code,
                                               const std::string& pattern) {
  const std::string fault = control_.last_fault();
  control_.Reset();
  if (result == code && testing::Value(fault, testing::ContainsRegex(pattern))) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "status " << result << ", fault \"" << fault << "\"";
}

}  // namespace gradwire::cuda_sim

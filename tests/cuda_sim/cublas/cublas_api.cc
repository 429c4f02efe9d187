// The stand-in cuBLAS. Its work goes onto the simulated driver's streams like any other.
#include <cublas_v2.h>

#include <algorithm>
#include <cstdint>
#include <functional>

#include "tests/cuda_sim/cublas/gemm.h"
#include "tests/cuda_sim/driver/device.h"

namespace gradwire::cuda_sim {
namespace {

struct Session {
  CUstream stream = nullptr;
  uint64_t workspace = 0;
  size_t workspace_bytes = 0;
};

// Guarded by the device's lock, and never destroyed, as the device is not.
Handles<cublasHandle_t, Session>& Sessions() {
  static auto* const sessions = new Handles<cublasHandle_t, Session>("cuBLAS handle");
  return *sessions;
}

cublasStatus_t Call(const char* name, Needs needs, const std::function<void(Device&)>& body) {
  switch (Device::Call(name, needs, body)) {
    case CUDA_SUCCESS: return CUBLAS_STATUS_SUCCESS;
    case CUDA_ERROR_INVALID_VALUE: return CUBLAS_STATUS_INVALID_VALUE;
    case CUDA_ERROR_NOT_SUPPORTED: return CUBLAS_STATUS_NOT_SUPPORTED;
    case CUDA_ERROR_NOT_INITIALIZED:
    case CUDA_ERROR_INVALID_CONTEXT:
    case CUDA_ERROR_INVALID_HANDLE: return CUBLAS_STATUS_NOT_INITIALIZED;
    default: return CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

// `rows` and `columns` are those after `operation`.
MatrixBatch Describe(const char* name, const void* address, cublasOperation_t operation, int rows,
                     int columns, int leading_dimension, int64_t batch_stride) {
  Require(operation == CUBLAS_OP_N || operation == CUBLAS_OP_T || operation == CUBLAS_OP_C,
          CUDA_ERROR_INVALID_VALUE, "unknown operation on ", name);
  Require(rows >= 0 && columns >= 0, CUDA_ERROR_INVALID_VALUE, name, " has a negative size");
  const bool is_transposed = operation != CUBLAS_OP_N;
  if (is_transposed) std::swap(rows, columns);
  Require(leading_dimension >= std::max(rows, 1), CUDA_ERROR_INVALID_VALUE,
          "the leading dimension of ", name, " is ", leading_dimension, ", less than ",
          std::max(rows, 1));
  return {name,
          reinterpret_cast<uint64_t>(address),
          rows,
          columns,
          leading_dimension,
          batch_stride,
          is_transposed};
}

Factors FactorsOf(cudaDataType type, cublasComputeType_t compute) {
  if (compute == CUBLAS_COMPUTE_32F_FAST_TF32 && type == CUDA_R_32F) return Factors::kTf32;
  if (compute == CUBLAS_COMPUTE_32F && type == CUDA_R_16F) return Factors::kHalf;
  if (compute == CUBLAS_COMPUTE_32F && type == CUDA_R_16BF) return Factors::kBFloat16;
  Require((compute == CUBLAS_COMPUTE_32F && type == CUDA_R_32F) ||
              (compute == CUBLAS_COMPUTE_64F && type == CUDA_R_64F),
          CUDA_ERROR_NOT_SUPPORTED, "these types of factors and of arithmetic don't go together");
  return Factors::kLikeResult;
}

double ReadScalar(const void* scalar, bool is_double) {
  Require(scalar != nullptr, CUDA_ERROR_INVALID_VALUE, "alpha or beta is null");
  return is_double ? *static_cast<const double*>(scalar) : *static_cast<const float*>(scalar);
}

void Submit(Device& device, const Session& session, const Gemm& gemm) {
  Require(session.stream != nullptr, CUDA_ERROR_NOT_SUPPORTED,
          "the handle has no stream, and the legacy stream is not simulated");
  Require(gemm.batch_count >= 0, CUDA_ERROR_INVALID_VALUE, "the batch count is negative");
  if (gemm.c.rows == 0 || gemm.c.columns == 0 || gemm.batch_count == 0) return;
  device.SubmitWork(session.stream, [&device, session, gemm] {
    device.CountLaunch();
    if (session.workspace_bytes > 0) device.memory.Find(session.workspace, session.workspace_bytes);
    RunGemm(gemm, device.memory);
  });
}

}  // namespace

extern "C" {

const char* cublasGetStatusString(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS: return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED: return "no handle or no context";
    case CUBLAS_STATUS_INVALID_VALUE: return "invalid argument";
    case CUBLAS_STATUS_NOT_SUPPORTED: return "not supported by the simulator";
    case CUBLAS_STATUS_EXECUTION_FAILED: return "work failed on the device";
    default: return "unknown status";
  }
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return Call(__func__, Needs::kHealthyContext, [&](Device& device) {
    device.RequireNoCapture();
    *handle = Sessions().Add({});
  });
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return Call(__func__, Needs::kContext, [&](Device& device) {
    device.RequireNoCapture();
    device.DrainAll();
    Sessions().Remove(handle);
  });
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return Call(__func__, Needs::kHealthyContext, [&](Device& device) {
    device.streams.Get(stream);
    Sessions().Get(handle) = {.stream = stream};  // Forgets the workspace, as cuBLAS does.
  });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t size_bytes) {
  return Call(__func__, Needs::kHealthyContext, [&](Device&) {
    Session& session = Sessions().Get(handle);
    const auto address = reinterpret_cast<uint64_t>(workspace);
    Require(address % 256 == 0, CUDA_ERROR_INVALID_VALUE, "the workspace needs 256-byte alignment");
    session.workspace = address;
    session.workspace_bytes = size_bytes;
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return Call(__func__, Needs::kHealthyContext, [&](Device&) {
    Sessions().Get(handle);
    const int precision = mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    Require(precision == CUBLAS_DEFAULT_MATH || precision == CUBLAS_PEDANTIC_MATH,
            CUDA_ERROR_NOT_SUPPORTED, "only full precision is simulated");
  });
}

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation, int m,
    int n, int k, const void* alpha, const void* a, cudaDataType a_type, int a_leading,
    long long a_stride, const void* b, cudaDataType b_type, int b_leading, long long b_stride,
    const void* beta, void* c, cudaDataType c_type, int c_leading, long long c_stride,
    int batch_count, cublasComputeType_t compute_type, cublasGemmAlgo_t algorithm) {
  return Call(__func__, Needs::kHealthyContext, [&](Device& device) {
    const bool is_double = compute_type == CUBLAS_COMPUTE_64F;
    const cudaDataType type = is_double ? CUDA_R_64F : CUDA_R_32F;
    Require(a_type == b_type && c_type == type && algorithm == CUBLAS_GEMM_DEFAULT,
            CUDA_ERROR_NOT_SUPPORTED,
            "only the default algorithm is simulated, with C in the compute type and A like B");
    Submit(device, Sessions().Get(handle),
           {.a = Describe("A", a, a_operation, m, k, a_leading, a_stride),
            .b = Describe("B", b, b_operation, k, n, b_leading, b_stride),
            .c = Describe("C", c, CUBLAS_OP_N, m, n, c_leading, c_stride),
            .batch_count = batch_count,
            .is_double = is_double,
            .factors = FactorsOf(a_type, compute_type),
            .alpha = ReadScalar(alpha, is_double),
            .beta = ReadScalar(beta, is_double)});
  });
}

}  // extern "C"
}  // namespace gradwire::cuda_sim

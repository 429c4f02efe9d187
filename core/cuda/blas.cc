#include "core/cuda/blas.h"

#include <cublas_v2.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status.h"

namespace gradwire::cuda {
namespace {

// What cuBLAS recommends for Hopper. With a workspace of ours it allocates nothing in a capture.
constexpr int64_t kWorkspaceBytes = int64_t{32} << 20;

// clang-format off
#define GW_CUBLAS_FUNCTIONS(X) \
  X(cublasCreate) X(cublasDestroy) X(cublasGetStatusString) X(cublasSetStream) X(cublasSetWorkspace)
// clang-format on

struct Cublas {
  GW_CUBLAS_FUNCTIONS(GW_DECLARE_FUNCTION)
  // Spelled out, since the header overloads this name.
  cublasStatus_t (*gemm)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                         const void*, const void*, cudaDataType, int, long long, const void*,
                         cudaDataType, int, long long, const void*, void*, cudaDataType, int,
                         long long, int, cublasComputeType_t, cublasGemmAlgo_t) = nullptr;
};

// The driver deals in integers, and cuBLAS in pointers.
void* AsPointer(uintptr_t address) { return reinterpret_cast<void*>(address); }

cudaDataType CudaTypeOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return CUDA_R_16F;
    case DType::kBFloat16: return CUDA_R_16BF;
    case DType::kFloat32: return CUDA_R_32F;
    default: return CUDA_R_64F;
  }
}

// A row-major matrix is its own transpose to cuBLAS, which is column-major.
struct Operand {
  Operand(const Matrix& matrix, int64_t columns, DType dtype, absl::Span<const uintptr_t> addresses)
      : data(AsPointer(addresses[matrix.buffer] + matrix.offset * SizeBytes(dtype))) {
    const bool is_row_major = matrix.column_stride == 1 && matrix.row_stride >= columns;
    operation = is_row_major ? CUBLAS_OP_N : CUBLAS_OP_T;
    leading_stride = static_cast<int>(is_row_major ? matrix.row_stride : matrix.column_stride);
  }

  const void* data;
  cublasOperation_t operation;
  int leading_stride;
};

class CublasBlas : public Blas {
 public:
  CublasBlas(Context& context, const Cublas& api) : context_(context), api_(api) {}

  ~CublasBlas() override {
    const Context::Turn turn(context_);
    if (handle_ != nullptr) api_.cublasDestroy(handle_);
  }

  absl::Status Start(MemoryPool& pool) {
    const Context::Turn turn(context_);
    GW_ASSIGN_OR_RETURN(workspace_, pool.Allocate(kWorkspaceBytes));
    GW_RETURN_IF_ERROR(Check(api_.cublasCreate(&handle_)));
    // In this order, since setting the stream resets the workspace.
    GW_RETURN_IF_ERROR(Check(api_.cublasSetStream(handle_, context_.stream())));
    return Check(
        api_.cublasSetWorkspace(handle_, AsPointer(workspace_->address()), kWorkspaceBytes));
  }

  absl::Status Enqueue(const MatmulCall& call, absl::Span<const uintptr_t> addresses,
                       bool allows_tf32) override {
    if (call.dtype == DType::kFloat64) return Gemm<double>(call, addresses, CUBLAS_COMPUTE_64F);
    const bool rounds = allows_tf32 && !call.narrow_factors;
    return Gemm<float>(call, addresses, rounds ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F);
  }

 private:
  // Row-major A @ B is column-major B @ A.
  template <typename Real>
  absl::Status Gemm(const MatmulCall& call, absl::Span<const uintptr_t> addresses,
                    cublasComputeType_t compute) {
    const DType factors = call.narrow_factors.value_or(call.dtype);
    const cudaDataType type = CudaTypeOf(factors);
    const Operand a(call.a, call.k, factors, addresses);
    const Operand b(call.b, call.n, factors, addresses);
    const auto n = static_cast<int>(call.n);
    const Real one = 1;
    const Real zero = 0;
    return Check(api_.gemm(
        handle_, b.operation, a.operation, n, static_cast<int>(call.m), static_cast<int>(call.k),
        &one, b.data, type, b.leading_stride, call.b.batch_stride, a.data, type, a.leading_stride,
        call.a.batch_stride, &zero, AsPointer(addresses[call.result]), CudaTypeOf(call.dtype), n,
        call.m * call.n, static_cast<int>(call.batch), compute, CUBLAS_GEMM_DEFAULT));
  }

  absl::Status Check(cublasStatus_t status) const {
    if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
    return {status == CUBLAS_STATUS_ALLOC_FAILED ? absl::StatusCode::kResourceExhausted
                                                 : absl::StatusCode::kInternal,
            absl::StrCat("cuBLAS failed: ", api_.cublasGetStatusString(status))};
  }

  Context& context_;
  const Cublas api_;
  BufferRef workspace_;
  cublasHandle_t handle_ = nullptr;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Blas>> Blas::Open(Context& context, MemoryPool& pool) {
  GW_ASSIGN_OR_RETURN(SharedLibrary library, SharedLibrary::Open("libcublas.so.13"));
  Cublas api;
  GW_CUBLAS_FUNCTIONS(GW_FIND_FUNCTION)
  library.Find("cublasGemmStridedBatchedEx", api.gemm);
  GW_RETURN_IF_ERROR(library.status());
  auto blas = std::make_unique<CublasBlas>(context, api);
  GW_RETURN_IF_ERROR(blas->Start(pool));
  return std::unique_ptr<Blas>(std::move(blas));
}

}  // namespace gradwire::cuda

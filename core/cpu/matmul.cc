#include "core/cpu/matmul.h"

#include <cblas.h>
#include <dnnl.h>

#include <algorithm>
#include <array>

#include "core/base/status.h"
#include "core/cpu/simd/products.h"

// Declared here because Clang's tools can't read GCC's omp.h.
extern "C" void omp_set_num_threads(int threads);  // NOLINT(readability-identifier-naming)

namespace gradwire::cpu {
namespace {

constexpr int kLongSum = 1 << 20;

// A row-major matrix, or the transpose of one.
template <typename T>
struct Factor {
  const T* data;
  bool is_transposed;
  int leading_dimension;
};

template <typename T>
struct Product {
  int m;
  int n;
  int k;
  Factor<T> a;
  Factor<T> b;
  T* result;
  int result_stride;
};

template <typename T>
Factor<T> FactorOf(const Matrix& matrix, int64_t columns, std::byte* const* buffers,
                   int64_t offset) {
  const bool is_transposed = matrix.column_stride != 1 || matrix.row_stride < columns;
  return {reinterpret_cast<const T*>(buffers[matrix.buffer]) + matrix.offset + offset,
          is_transposed,
          static_cast<int>(is_transposed ? matrix.column_stride : matrix.row_stride)};
}

// Measured: oneDNN's AVX-512 code and its products with a vector are the faster ones. With only
// AVX2 it halves its speed on some common strides, and OpenBLAS doesn't, if it knows the processor.
bool PrefersOpenBlas(const Product<float>& p) {
  static const bool kIsBetterAtMatrices = [] {
    // It also takes these kernels for AMD's processors with AVX-512.
    const absl::string_view core = openblas_get_corename();
    return (core == "Haswell" || core == "Zen") && FindProductRoutines().lanes <= 8;
  }();
  // With a vector, oneDNN can keep one running total, which stalls. OpenBLAS sums in blocks.
  return p.m > 1 && p.n > 1 ? kIsBetterAtMatrices : p.k > kLongSum;
}

template <typename T, typename Gemm>
absl::Status MultiplyWithOpenBlas(const Product<T>& p, Gemm gemm) {
  gemm(CblasRowMajor, p.a.is_transposed ? CblasTrans : CblasNoTrans,
       p.b.is_transposed ? CblasTrans : CblasNoTrans, p.m, p.n, p.k, 1, p.a.data,
       p.a.leading_dimension, p.b.data, p.b.leading_dimension, 0, p.result, p.result_stride);
  return absl::OkStatus();
}

absl::Status Multiply(const Product<float>& p) {
  if (PrefersOpenBlas(p)) return MultiplyWithOpenBlas(p, cblas_sgemm);
  const dnnl_status_t status = dnnl_sgemm(
      p.a.is_transposed ? 'T' : 'N', p.b.is_transposed ? 'T' : 'N', p.m, p.n, p.k, 1, p.a.data,
      p.a.leading_dimension, p.b.data, p.b.leading_dimension, 0, p.result, p.result_stride);
  if (status == dnnl_success) return absl::OkStatus();
  if (status == dnnl_out_of_memory) {
    return absl::ResourceExhaustedError("the system has no memory for a matrix product");
  }
  return absl::InternalError("oneDNN refused a matrix product");
}

absl::Status Multiply(const Product<double>& p) { return MultiplyWithOpenBlas(p, cblas_dgemm); }

template <typename T>
absl::Status MultiplyBlock(const MatmulCall& call, Range batches, Range rows, Range columns,
                           std::byte* const* buffers) {
  for (int64_t batch = batches.begin; batch < batches.end; ++batch) {
    const int64_t a_offset = batch * call.a.batch_stride + rows.begin * call.a.row_stride;
    const int64_t b_offset = batch * call.b.batch_stride + columns.begin * call.b.column_stride;
    const int64_t result_offset = (batch * call.m + rows.begin) * call.n + columns.begin;
    GW_RETURN_IF_ERROR(
        Multiply(Product<T>{.m = static_cast<int>(rows.size()),
                            .n = static_cast<int>(columns.size()),
                            .k = static_cast<int>(call.k),
                            .a = FactorOf<T>(call.a, call.k, buffers, a_offset),
                            .b = FactorOf<T>(call.b, call.n, buffers, b_offset),
                            .result = reinterpret_cast<T*>(buffers[call.result]) + result_offset,
                            .result_stride = static_cast<int>(call.n)}));
  }
  return absl::OkStatus();
}

// Measured with AVX2. OpenBLAS first clears the result and packs the left factor, which a short sum
// or a narrow result doesn't hide. Ours lose with few rows, and where a row is only a few products.
bool PrefersOwnLoops(const MatmulCall& call) {
  const bool has_tiny_rows = call.n == 1 || (call.n < 16 && call.k < 64);
  return call.dtype == DType::kFloat32 && FindProductRoutines().lanes == 8 && call.m >= 64 &&
         !has_tiny_rows && std::min(call.n, call.k) <= 768;
}

StridedMatmul AsStrided(const MatmulCall& call) {
  const auto strided = [&](const Matrix& matrix, int64_t rows, int64_t columns) {
    return StridedMatrix{.buffer = matrix.buffer,
                         .offset = matrix.offset,
                         .batches = {0, {{call.batch, matrix.batch_stride}}},
                         .rows = {0, {{rows, matrix.row_stride}}},
                         .columns = {0, {{columns, matrix.column_stride}}}};
  };
  return {strided(call.a, call.m, call.k), strided(call.b, call.k, call.n),
          strided({call.result, 0, call.m * call.n, call.n, 1}, call.m, call.n)};
}

}  // namespace

void WarmUpMatmul() {
  std::array<float, 4> factor{};
  std::array<float, 4> result{};
  const std::array buffers = {reinterpret_cast<std::byte*>(factor.data()),
                              reinterpret_cast<std::byte*>(result.data())};
  const Matrix square{.buffer = 0, .row_stride = 2, .column_stride = 1};
  const Matmul matmul({.m = 2, .n = 2, .k = 2, .a = square, .b = square, .result = 1}, 1);
  matmul.RunPart(0, buffers.data()).IgnoreError();  // A real product will report it.
}

Matmul::Matmul(const MatmulCall& call, int threads)
    : call_(call), parts_(call.batch, call.m, call.n, call.k, threads) {
  if (PrefersOwnLoops(call)) own_loops_.emplace(AsStrided(call), threads);
  for (const auto side : {SparseProduct::Side::kLeft, SparseProduct::Side::kRight}) {
    if (const SparseProduct product(call, side, threads); product.can_pay())
      shortcuts_.push_back(product);
  }
}

const SparseProduct* Matmul::FindShortcut(std::byte* const* buffers) const {
  const SparseProduct* best = nullptr;
  double least_cost = 1;
  for (const SparseProduct& shortcut : shortcuts_) {
    const double cost = shortcut.EstimateCost(buffers);
    if (cost >= least_cost) continue;
    best = &shortcut;
    least_cost = cost;
  }
  return best;
}

int64_t Matmul::shortcut_scratch_bytes() const {
  int64_t size_bytes = 0;
  for (const SparseProduct& each : shortcuts_)
    size_bytes = std::max(size_bytes, each.scratch_bytes());
  return size_bytes;
}

absl::Status Matmul::RunPart(int part, std::byte* const* buffers) const {
  // Both libraries ask OpenMP how many threads the calling thread may use.
  omp_set_num_threads(1);
  const auto [batches, rows, columns] = parts_[part];
  return call_.dtype == DType::kFloat32
             ? MultiplyBlock<float>(call_, batches, rows, columns, buffers)
             : MultiplyBlock<double>(call_, batches, rows, columns, buffers);
}

}  // namespace gradwire::cpu

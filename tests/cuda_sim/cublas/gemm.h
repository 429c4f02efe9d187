// cuBLAS's batched matrix product, as its manual defines it: column-major, C = alpha A B + beta C.
#pragma once

#include <cstdint>

#include "tests/cuda_sim/memory/address_space.h"

namespace gradwire::cuda_sim {

// As stored, before any transposition. Sizes and strides count elements.
struct MatrixBatch {
  const char* name;
  uint64_t address;
  int64_t rows;
  int64_t columns;
  int64_t leading_dimension;
  int64_t batch_stride;
  bool is_transposed = false;
};

// How the elements of A and B are held. TF32 is a float, of which 11 bits count.
enum class Factors : uint8_t { kLikeResult, kTf32, kHalf, kBFloat16 };

struct Gemm {
  MatrixBatch a;
  MatrixBatch b;
  MatrixBatch c;
  int64_t batch_count;
  bool is_double;
  Factors factors;
  double alpha;
  double beta;
};

// Throws a Fault if a matrix is misaligned or out of bounds, if an input is unwritten, or if an
// element of C is also an input or another element of C.
void RunGemm(const Gemm& gemm, AddressSpace& memory);

}  // namespace gradwire::cuda_sim

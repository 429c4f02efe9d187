#include "tests/cuda_sim/cublas/gemm.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "tests/cuda_sim/fault.h"

namespace gradwire::cuda_sim {
namespace {

template <typename T>
uint64_t ColumnAddress(const MatrixBatch& matrix, int64_t batch, int64_t column) {
  return matrix.address +
         (sizeof(T) * ((batch * matrix.batch_stride) + (column * matrix.leading_dimension)));
}

template <typename T>
Region& FindColumn(const MatrixBatch& matrix, uint64_t address, AddressSpace& memory) {
  Require(address % sizeof(T) == 0, CUDA_ERROR_MISALIGNED_ADDRESS, matrix.name, " is misaligned");
  try {
    return memory.Find(address, matrix.rows * sizeof(T));
  } catch (const Fault& fault) {
    throw Fault(fault.code(), "a column of ", matrix.name, " has ", fault.what());
  }
}

// One matrix of the batch, transposed if it asks for that, and without gaps.
template <typename T>
std::vector<T> Read(const MatrixBatch& matrix, int64_t batch, AddressSpace& memory) {
  std::vector<T> values(matrix.rows * matrix.columns);
  const size_t size_bytes = matrix.rows * sizeof(T);
  for (int64_t column = 0; column < matrix.columns && !values.empty(); ++column) {
    const uint64_t address = ColumnAddress<T>(matrix, batch, column);
    Region& region = FindColumn<T>(matrix, address, memory);
    if (const size_t good = region.WrittenPrefix(address, size_bytes); good < size_bytes) {
      throw Fault(CUDA_ERROR_LAUNCH_FAILED, matrix.name, " includes unwritten memory at ",
                  region.Locate(address + good));
    }
    const std::byte* bytes = region.At(address);
    for (int64_t row = 0; row < matrix.rows; ++row) {
      const int64_t index =
          matrix.is_transposed ? (row * matrix.columns) + column : (column * matrix.rows) + row;
      std::memcpy(&values[index], bytes + (row * sizeof(T)), sizeof(T));
    }
  }
  return values;
}

template <typename T>
void Write(const MatrixBatch& matrix, int64_t batch, const std::vector<T>& values,
           AddressSpace& memory) {
  for (int64_t column = 0; column < matrix.columns; ++column) {
    const uint64_t address = ColumnAddress<T>(matrix, batch, column);
    Region& region = FindColumn<T>(matrix, address, memory);
    std::memcpy(region.At(address), &values[column * matrix.rows], matrix.rows * sizeof(T));
    region.SetWritten(address, matrix.rows * sizeof(T));
  }
}

template <typename T, typename Factor>
void CheckOverlap(const Gemm& gemm) {
  struct Column {
    uint64_t begin;
    uint64_t end;
    bool is_output;
  };
  std::vector<Column> columns;
  for (const MatrixBatch* matrix : {&gemm.a, &gemm.b, &gemm.c}) {
    for (int64_t batch = 0; batch < gemm.batch_count && matrix->rows > 0; ++batch) {
      for (int64_t column = 0; column < matrix->columns; ++column) {
        const bool is_output = matrix == &gemm.c;
        const uint64_t begin = is_output ? ColumnAddress<T>(*matrix, batch, column)
                                         : ColumnAddress<Factor>(*matrix, batch, column);
        columns.push_back(
            {begin, begin + (matrix->rows * (is_output ? sizeof(T) : sizeof(Factor))), is_output});
      }
    }
  }
  std::ranges::stable_sort(columns, {}, &Column::begin);
  uint64_t any_end = 0;
  uint64_t output_end = 0;
  for (const Column& column : columns) {
    if (column.begin < (column.is_output ? any_end : output_end)) {
      throw Fault(CUDA_ERROR_LAUNCH_FAILED, "C overlaps an input or itself at ",
                  FormatAddress(column.begin));
    }
    any_end = std::max(any_end, column.end);
    if (column.is_output) output_end = column.end;
  }
}

// Sums in T and in order, so that tolerances are tested against errors as large as a GPU's.
template <typename T>
std::vector<T> Multiply(const std::vector<T>& a, const std::vector<T>& b, int64_t m, int64_t n) {
  const int64_t k = std::ssize(a) / m;
  std::vector<T> product(m * n);
  for (int64_t column = 0; column < n; ++column) {
    T* sums = &product[column * m];
    for (int64_t inner = 0; inner < k; ++inner) {
      const T* terms = &a[inner * m];
      const T factor = b[(column * k) + inner];
      for (int64_t row = 0; row < m; ++row) sums[row] = std::fma(terms[row], factor, sums[row]);
    }
  }
  return product;
}

float FromHalf(uint16_t bits) {
  const uint32_t magnitude = (bits & 0x7fffU) << 13;
  const float value = (bits & 0x7c00) == 0x7c00 ? std::bit_cast<float>(magnitude | 0x7f800000)
                                                : std::bit_cast<float>(magnitude) * 0x1p112F;
  return bits >> 15 ? -value : value;
}

float FromBFloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

float RoundedToTf32(float x) {
  return std::isfinite(x) ? std::bit_cast<float>((std::bit_cast<uint32_t>(x) + 0x1000) & ~0x1fffU)
                          : x;
}

template <typename T>
T Unchanged(T x) {
  return x;
}

template <typename T, typename Factor>
void RunAs(const Gemm& gemm, AddressSpace& memory, T (*value_of)(Factor)) {
  CheckOverlap<T, Factor>(gemm);
  for (int64_t batch = 0; batch < gemm.batch_count; ++batch) {
    const auto values_of = [&](const MatrixBatch& matrix) {
      const std::vector<Factor> held = Read<Factor>(matrix, batch, memory);
      std::vector<T> values(held.size());
      std::ranges::transform(held, values.begin(), value_of);
      return values;
    };
    std::vector<T> result =
        Multiply(values_of(gemm.a), values_of(gemm.b), gemm.c.rows, gemm.c.columns);
    for (T& value : result) value *= static_cast<T>(gemm.alpha);
    if (gemm.beta != 0) {
      const std::vector<T> old = Read<T>(gemm.c, batch, memory);
      for (size_t i = 0; i < old.size(); ++i) result[i] += static_cast<T>(gemm.beta) * old[i];
    }
    Write(gemm.c, batch, result, memory);
  }
}

}  // namespace

void RunGemm(const Gemm& gemm, AddressSpace& memory) {
  try {
    if (gemm.is_double) return RunAs(gemm, memory, Unchanged<double>);
    switch (gemm.factors) {
      case Factors::kLikeResult: return RunAs(gemm, memory, Unchanged<float>);
      case Factors::kTf32: return RunAs(gemm, memory, RoundedToTf32);
      case Factors::kHalf: return RunAs(gemm, memory, FromHalf);
      case Factors::kBFloat16: return RunAs(gemm, memory, FromBFloat16);
    }
  } catch (const Fault& fault) {
    throw Fault(fault.code(), "cuBLAS matrix product: ", fault.what());
  }
}

}  // namespace gradwire::cuda_sim

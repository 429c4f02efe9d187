// What the compiler hands to a device: steps to run in order, over numbered buffers.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <variant>
#include <vector>

#include "core/compiler/layout.h"
#include "core/graph/graph.h"

namespace gradwire {

// Every buffer starts at a multiple of this, except inputs given in host memory.
inline constexpr int64_t kBufferAlignment = 256;

struct PlanBuffer {
  enum class Kind : uint8_t { kInput, kLiteral, kOutput, kTemporary };

  Kind kind = Kind::kTemporary;
  DType dtype = DType::kFloat32;
  int64_t size_bytes = 0;
  int index = 0;             // Which input, literal or output.
  int64_t arena_offset = 0;  // Of a temporary, in bytes.
};

// The element at offset + dot(strides, coordinates) of a buffer. Both count elements. There is a
// stride for each of the kernel's dims; it is 0 along a broadcast, and may be negative.
struct Access {
  int buffer = -1;
  int64_t offset = 0;
  Dims strides;

  bool operator==(const Access&) const = default;
};

// The coordinates that a value depends on. One that doesn't vary need not be computed again.
enum class Varies : uint8_t { kNever = 0, kByRow = 1, kByColumn = 2, kByBoth = 3 };

constexpr Varies operator|(Varies a, Varies b) {
  return static_cast<Varies>(static_cast<int>(a) | static_cast<int>(b));
}
constexpr bool VariesByColumn(Varies varies) { return varies >= Varies::kByColumn; }

// Defines one value at each point of a kernel's domain, from earlier instructions.
struct Instruction {
  enum class Kind : uint8_t {
    kConstant,  // `scalar`
    kPosition,  // The element number that `access` gives, as int64. It has no buffer.
    kLoad,      // The element at `access`.
    // The element at `access`, moved by operands[0] * index_stride elements. The index doesn't vary
    // along a dim on which `access` does.
    kGather,
    kElementwise,  // `elementwise` of the operands.
    kRowReduce,    // `combiner` of operands[0] over all the columns of the row.
  };

  Kind kind = Kind::kConstant;
  // The value is held as ComputeType(dtype): loads widen, and a cast to a narrow type rounds.
  DType dtype = DType::kFloat32;
  Varies varies = Varies::kNever;
  // How many sweeps over a row's columns must end before the value is known. A row reduction is
  // summed up during the sweep numbered `sweep - 1`.
  int sweep = 0;
  absl::InlinedVector<int, 3> operands;

  Elementwise elementwise = Elementwise::kCopy;
  Combiner combiner = Combiner::kSum;
  Scalar scalar;
  Access access;
  int64_t index_stride = 0;
  int32_t site = 0;  // Of kCheckIndex, in Plan::index_sites.

  bool operator==(const Instruction&) const = default;
};

// Sends an instruction's value to a buffer of the same dtype.
struct Sink {
  enum class Kind : uint8_t {
    kStore,       // Writes at `access`. No two points share an element.
    kAccumulate,  // Adds at `access`. No two points share an element.
    // Combines at `access`, moved by the value of instruction `index` * index_stride elements.
    // Points of different columns never share an element; those of different rows may. A kernel
    // with a scatter has no other sink and no row reduction.
    kScatter,
    kColumnReduce,  // Writes `combiner` over all the rows to element `column` of the buffer.
    kTotalReduce,   // Writes `combiner` over all the points to element 0 of the buffer.
  };

  Kind kind = Kind::kStore;
  int value = 0;
  Access access;
  // Whether there is one point for each row, not one for each row and column. The value and the
  // access then don't vary by column. Never set on a scatter or a column reduction.
  bool once_per_row = false;
  Combiner combiner = Combiner::kSum;
  int index = -1;
  int64_t index_stride = 0;

  bool operator==(const Sink&) const = default;
};

// A fused kernel over rows x columns points, never zero. A row's number unravels row-major into
// the first `row_rank` dims, and a column's into the others. Either group may have no dims, and
// then counts 1. No instruction reads a buffer that a sink of the same kernel writes.
struct Kernel {
  Dims dims;
  int row_rank = 0;
  std::vector<Instruction> instructions;
  std::vector<Sink> sinks;

  int64_t rows() const;
  int64_t columns() const;
  bool has_row_reduction() const;

  bool operator==(const Kernel&) const = default;
};

// Kernels that may run in any order or all at once, as one launch. No member reads a buffer that
// one writes, and no two write the same element.
struct KernelBatch {
  // A place in one of the plan's buffers. It is a multiple of kAlignment elements from the start,
  // unless all the strides of its access are 0.
  struct Binding {
    static constexpr int64_t kAlignment = 8;

    int buffer = -1;
    int64_t offset_bytes = 0;
  };
  struct Member {
    int kernel = 0;
    std::vector<Binding> bindings;
  };

  // Members that differ only in their memory share one. Its buffer numbers count their bindings.
  std::vector<Kernel> kernels;
  std::vector<Member> members;

  // The fraction of all the members' points that one member of each kernel has.
  std::vector<double> Shares() const;
};

// Element [b][i][j] is at offset + b * batch_stride + i * row_stride + j * column_stride. Either
// column_stride is 1 and row_stride is at least the number of columns, or the other way round, as
// BLAS asks. batch_stride is not negative, and may be 0.
struct Matrix {
  int buffer = -1;
  int64_t offset = 0;
  int64_t batch_stride = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

// result[batch][m][n] = a[batch][m][k] @ b[batch][k][n], in float32 or float64. No size is zero,
// each size and row or column stride fits in an int32, and the result is row-major.
struct MatmulCall {
  DType dtype = DType::kFloat32;
  int64_t batch = 1;
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
  Matrix a;
  Matrix b;
  int result = -1;
  std::optional<DType> narrow_factors;  // A 16-bit type that a and b have, in a float32 product.
};

// Element [b][i][j] is at `offset` plus what the three layouts give for b, i and j.
struct StridedMatrix {
  int buffer = -1;
  int64_t offset = 0;
  Layout batches;
  Layout rows;
  Layout columns;
};

// result = a @ b in float32, with factors of any layout, such as an image's overlapping patches.
struct StridedMatmul {
  StridedMatrix a;
  StridedMatrix b;
  StridedMatrix result;
  // Whether it adds to the result. Only then may several elements of the product share a place.
  bool adds = false;

  int64_t batch() const { return result.batches.count(); }
  int64_t m() const { return result.rows.count(); }
  int64_t n() const { return result.columns.count(); }
  int64_t k() const { return a.columns.count(); }
};

using Step = std::variant<Kernel, KernelBatch, MatmulCall, StridedMatmul>;

// Each output is a buffer of its own, written in full. One that was asked for in place is empty.
struct Plan {
  std::vector<TensorType> inputs;  // Some may have no buffer, because nothing reads them.
  std::vector<TensorType> outputs;
  std::vector<int> written_inputs;  // Those updated in place. No other input is ever written.
  std::vector<HostTensor> literals;
  std::vector<IndexSite> index_sites;
  std::vector<PlanBuffer> buffers;
  std::vector<Step> steps;
  int64_t arena_bytes = 0;  // What the temporaries need together.
  int64_t moved_bytes = 0;  // See traffic.h.

  // Roughly the memory that this description takes, for the caches' budgets.
  int64_t footprint_bytes() const;
};

std::ostream& operator<<(std::ostream& stream, const Plan& plan);

}  // namespace gradwire

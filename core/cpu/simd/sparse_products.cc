#include "core/cpu/simd/sparse_products.h"

#include <unistd.h>

#include <algorithm>

#include "core/base/math.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/simd/sparse_products.cc"
#include "hwy/foreach_target.h"
// clang-format on

#include "core/cpu/simd/transpose-inl.h"
#include "core/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

#if GW_HAS_AVX
constexpr Tag<float> kTag;
constexpr int64_t kStep = kLanes<float>;
constexpr int64_t kLineFloats = 16;
// The right factor is taken in slabs that stay in the first-level cache. A word has a bit for each
// of a slab's rows.
using Mask = uint64_t;
constexpr int64_t kSlabRows = 64;
// The sums of two rows fill the registers. Fewer than four would wait for one another.
constexpr int kMostVectors = HWY_TARGET == HWY_AVX3 ? 8 : 6;
constexpr int kFewestVectors = 4;
constexpr int64_t kMostColumns = kMostVectors * kStep;

// The pieces of the scratch memory, for a left factor of some size.
struct Scratch {
  Scratch(std::byte* memory, int64_t left_rows, int64_t left_columns)
      : rows(RoundUp(left_rows, 2)),
        slab(reinterpret_cast<float*>(memory)),
        totals(slab + kSlabRows * kMostColumns),
        left(totals + rows * kMostColumns),
        nonzeros(reinterpret_cast<Mask*>(left + rows * RoundUp(left_columns, kSlabRows))) {}

  static int64_t SizeBytes(int64_t left_rows, int64_t left_columns) {
    const int64_t rows = RoundUp(left_rows, 2);
    const int64_t masks = rows * CeilDiv(left_columns, kSlabRows);
    const int64_t floats = (kSlabRows + rows) * kMostColumns + masks * kSlabRows;
    return floats * int64_t{sizeof(float)} + masks * int64_t{sizeof(Mask)};
  }

  int64_t rows;
  float* slab;
  float* totals;
  // Both by slab, and then by row.
  float* left;
  Mask* nonzeros;
};

// Asks for a grid's cache lines a few at a time, so that they arrive while the arithmetic goes on.
class Prefetcher {
 public:
  Prefetcher(const Grid<const float>& grid, int64_t steps)
      : grid_(grid.column_stride == 1 ? grid : grid.Transposed()),
        // One more, since a row needn't begin where a line does.
        lines_each_step_(CeilDiv(grid_.rows * (grid_.columns / kLineFloats + 1), steps)) {}

  HWY_INLINE void Step() {
    for (int64_t i = 0; i < lines_each_step_ && grid_.rows > 0; ++i) {
      __builtin_prefetch(grid_.data + std::min(column_, grid_.columns - 1), 0, 2);
      if (column_ < grid_.columns) {
        column_ += kLineFloats;
      } else if (column_ = 0; --grid_.rows > 0) {
        grid_.data += grid_.row_stride;
      }
    }
  }

 private:
  Grid<const float> grid_;  // What is left.
  int64_t lines_each_step_;
  int64_t column_ = 0;
};

void CopyRows(const Grid<const float> from, const Grid<float> to) {
  for (int64_t i = 0; i < from.rows; ++i) {
    const float* source = from.data + i * from.row_stride;
    float* target = to.data + i * to.row_stride;
    int64_t j = 0;
    for (; j + kStep <= from.columns; j += kStep)
      hn::StoreU(hn::LoadU(kTag, source + j), kTag, target + j);
    for (; j < from.columns; ++j) target[j] = source[j];
  }
}

// From columns that are runs to rows that are.
void CopyAcross(const Grid<const float> from, const Grid<float> to) {
  const int64_t rows = from.rows / 4 * 4;
  const int64_t columns = from.columns / 4 * 4;
  const int64_t stride = from.column_stride;
  const std::array<int64_t, 4> offsets = {0, stride, 2 * stride, 3 * stride};
  const auto copy_square = [&](int64_t i, int64_t j) HWY_ATTR {
    TransposeFourRows(hn::Full128<float>(), from.data + i + j * stride, offsets.data(),
                      to.data + i * to.row_stride + j, to.row_stride);
  };
  // Runs that lie far apart compete for the cache's sets, so four are finished before the next.
  if (stride > to.row_stride) {
    for (int64_t j = 0; j < columns; j += 4)
      for (int64_t i = 0; i < rows; i += 4) copy_square(i, j);
  } else {
    for (int64_t i = 0; i < rows; i += 4)
      for (int64_t j = 0; j < columns; j += 4) copy_square(i, j);
  }
  for (int64_t i = columns == from.columns ? rows : 0; i < from.rows; ++i) {
    for (int64_t j = i < rows ? columns : 0; j < from.columns; ++j) *to.At(i, j) = *from.At(i, j);
  }
}

void Copy(const Grid<const float>& from, const Grid<float>& to) {
  if (to.column_stride != 1) return Copy(from.Transposed(), to.Transposed());
  from.column_stride == 1 ? CopyRows(from, to) : CopyAcross(from, to);
}

void Add(const Grid<const float>& from, const Grid<float>& to) {
  if (to.column_stride != 1) return Add(from.Transposed(), to.Transposed());
  for (int64_t i = 0; i < from.rows; ++i) {
    float* row = to.At(i, 0);
#pragma omp simd
    for (int64_t j = 0; j < from.columns; ++j) row[j] += *from.At(i, j);
  }
}

Range SlabAt(int64_t first, int64_t depth) {
  return {std::min(first, depth), std::min(first + kSlabRows, depth)};
}

// Of the first `count` of a row's kSlabRows values. NaN is not zero.
Mask NonzerosOf(const float* values, int64_t count) {
  Mask zeros = 0;
  for (int64_t j = 0; j < kSlabRows; j += kStep) {
    Mask bits = 0;
    hn::StoreMaskBits(kTag, hn::Eq(hn::Load(kTag, values + j), hn::Zero(kTag)),
                      reinterpret_cast<uint8_t*>(&bits));
    zeros |= bits << j;
  }
  return ~zeros & ~Mask{0} >> (kSlabRows - count);
}

void Prepare(const Grid<const float>& left, std::byte* memory) {
  const Scratch scratch(memory, left.rows, left.columns);
  for (int64_t first = 0; first < left.columns; first += kSlabRows) {
    const Grid<const float> block = left.Block({0, left.rows}, SlabAt(first, left.columns));
    const Grid<float> packed = {scratch.left + first * scratch.rows, block.rows, block.columns,
                                kSlabRows};
    Copy(block, packed);
    Mask* const nonzeros = scratch.nonzeros + first / kSlabRows * scratch.rows;
    for (int64_t i = 0; i < scratch.rows; ++i)
      nonzeros[i] = i < block.rows ? NonzerosOf(packed.At(i, 0), block.columns) : 0;
  }
}

bool IsFinite(const float* values, int64_t count) {
  Floats flaws = hn::Zero(kTag);
  for (int64_t i = 0; i < count; i += kStep) {
    const Floats x = hn::Load(kTag, values + i);
    flaws = hn::Or(flaws, hn::Sub(x, x));
  }
  return hn::AllTrue(kTag, hn::Eq(flaws, hn::Zero(kTag)));
}

// Adds the chosen rows of the slab to the sums of rows kFirst to kLast of a pair.
template <int kFirst, int kLast, int kVectors>
HWY_INLINE void AddChosen(Mask chosen, const float* pair, const float* slab,
                          Floats (&sums)[2][kVectors]) {
  for (; chosen != 0; chosen &= chosen - 1) {
    const int64_t depth = __builtin_ctzll(chosen);
    const float* row = slab + depth * kVectors * kStep;
    asm("" : "+r"(row));  // An address with an index would cost Intel's cores an operation more.
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      Floats right = hn::Load(kTag, row + v * kStep);
      if constexpr (kFirst != kLast) asm("" : "+v"(right.raw));  // Or it would be loaded twice.
#pragma GCC unroll 2
      for (int i = kFirst; i <= kLast; ++i)
        sums[i][v] = hn::MulAdd(hn::Set(kTag, pair[i * kSlabRows + depth]), right, sums[i][v]);
    }
  }
}

// Loads are what limits it, so two rows share those that both need. Each slab's sums start from
// zero, which keeps the rounding of a long sum small.
template <int kVectors>
HWY_NOINLINE void AddSlab(const Scratch scratch, int64_t slab_number, Prefetcher right,
                          Prefetcher result) {
  const Mask* nonzeros = scratch.nonzeros + slab_number * scratch.rows;
  const float* pair = scratch.left + slab_number * scratch.rows * kSlabRows;
  float* total = scratch.totals;
  for (int64_t i = 0; i < scratch.rows; i += 2, pair += 2 * kSlabRows) {
    right.Step();
    result.Step();
    Floats sums[2][kVectors];
#pragma GCC unroll 16
    for (int v = 0; v < 2 * kVectors; ++v) sums[v / kVectors][v % kVectors] = hn::Zero(kTag);
    AddChosen<0, 1>(nonzeros[i] & nonzeros[i + 1], pair, scratch.slab, sums);
    AddChosen<0, 0>(nonzeros[i] & ~nonzeros[i + 1], pair, scratch.slab, sums);
    AddChosen<1, 1>(~nonzeros[i] & nonzeros[i + 1], pair, scratch.slab, sums);
#pragma GCC unroll 16
    for (int v = 0; v < 2 * kVectors; ++v, total += kStep) {
      const Floats sum = sums[v / kVectors][v % kVectors];
      hn::Store(slab_number == 0 ? sum : sum + hn::Load(kTag, total), kTag, total);
    }
  }
}

template <int kVectors = kMostVectors>
bool Multiply(const SparsePanel& panel, std::byte* memory) {
  constexpr int64_t kColumns = kVectors * kStep;
  const int64_t columns = panel.right.columns;
  if constexpr (kVectors > kFewestVectors) {
    if (columns <= kColumns - kStep) return Multiply<kVectors - 1>(panel, memory);
  }
  const int64_t depth = panel.right.rows;
  const Scratch scratch(memory, panel.result.rows, depth);
  if (columns < kColumns) std::fill_n(scratch.slab, kSlabRows * kColumns, 0.0F);
  const int64_t last_whole_slab = std::max<int64_t>(depth / kSlabRows - 1, 0);
  for (int64_t first = 0; first < depth; first += kSlabRows) {
    const Grid<const float> slab = panel.right.Block(SlabAt(first, depth), {0, columns});
    Copy(slab, {scratch.slab, slab.rows, columns, kColumns});
    if (!IsFinite(scratch.slab, slab.rows * kColumns)) return false;
    const bool is_last = first + kSlabRows >= depth;
    const Grid<const float>& later = is_last ? panel.next_right : panel.right;
    const Grid<const float> next =
        later.Block(SlabAt(is_last ? 0 : first + kSlabRows, later.rows), {0, later.columns});
    const bool needs_result_soon = first / kSlabRows == last_whole_slab;
    const int64_t pairs = scratch.rows / 2;
    AddSlab<kVectors>(scratch, first / kSlabRows, {next, pairs},
                      {needs_result_soon ? panel.result.ReadOnly() : Grid<const float>(), pairs});
  }
  const Grid<const float> totals = {scratch.totals, panel.result.rows, columns, kColumns};
  panel.adds ? Add(totals, panel.result) : Copy(totals, panel.result);
  return true;
}

// A slab leaves a quarter of the cache to what streams through it.
int PanelColumns() {
  const int64_t slab_bytes = std::max<int64_t>(sysconf(_SC_LEVEL1_DCACHE_SIZE), 32 << 10) * 3 / 4;
  const int64_t vectors = slab_bytes / (kSlabRows * int64_t{sizeof(Floats)});
  return static_cast<int>(std::min(kMostColumns, vectors * kStep));
}

const SparseRoutines* ChooseSparseRoutines() {
  static const SparseRoutines kRoutines = {kStep, PanelColumns(), Scratch::SizeBytes, Prepare,
                                           Multiply<>};
  return &kRoutines;
}
#else
const SparseRoutines* ChooseSparseRoutines() { return nullptr; }
#endif

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(ChooseSparseRoutines);

const SparseRoutines* FindSparseRoutines() { return HWY_DYNAMIC_DISPATCH(ChooseSparseRoutines)(); }

}  // namespace gradwire::cpu
#endif

#include "core/cpu/simd/products.h"

#include <algorithm>
#include <utility>

#include "core/cpu/simd/routines.h"
#include "core/cpu/view.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/simd/products.cc"
#include "hwy/foreach_target.h"
// clang-format on

#include "core/cpu/simd/transpose-inl.h"
#include "core/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

constexpr Tag<float> kTag;
constexpr int kStep = kLanes<float>;
// A tile of totals fills most of the processor's vector registers.
constexpr int kTileRows = 6;
constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int kPanelColumns = kTileVectors * kStep;

float* PlaceOf(const Panels<float>& panels, int64_t column) {
  return panels.data + column / kPanelColumns * panels.panel_stride + column % kPanelColumns;
}

bool HasRunsOf(size_t length, Offsets offsets) {
  for (size_t i = 0; i + length <= offsets.size(); i += length) {
    if (!IsRun({&offsets[i], length})) return false;
  }
  return true;
}

// A vector's width of columns that don't lie side by side. `ahead` leads to the next such.
void PackApart(const Tabled<const float>& from, bool has_runs, int64_t ahead, float* to,
               int64_t stride) {
  const int64_t rows = std::ssize(from.rows);
  const int64_t columns = std::ssize(from.columns);
  for (int64_t row = 0; row < rows; row += 4) {
    const Offsets four = from.rows.subspan(row, 4);
    const bool is_run = four.size() == 4 && (has_runs || IsRun(four));
    if (is_run && columns == kStep) {
      const float* source = from.data + four[0];
      for (int64_t j = row / 4 % 4; j < kStep; j += 4)
        __builtin_prefetch(source + from.columns[j] + ahead);
      TransposeFourRows(kTag, source, from.columns.data(), to + row * stride, stride);
      continue;
    }
    for (int64_t i = 0; i < std::ssize(four); ++i) {
      const float* source = from.data + four[i];
      float* target = to + (row + i) * stride;
      hn::StoreU(hn::Zero(kTag), kTag, target);
      for (int64_t j = 0; j < columns; ++j) target[j] = source[from.columns[j]];
    }
  }
}

// Each vector's width of these columns is a run.
void PackRuns(const Tabled<const float> from, Range columns, const Panels<float> to) {
  constexpr size_t kRowsAhead = 4;
  for (size_t row = 0; row < from.rows.size(); ++row) {
    const float* source = from.data + from.rows[row];
    const float* ahead = from.data + from.rows[std::min(row + kRowsAhead, from.rows.size() - 1)];
    const int64_t shift = static_cast<int64_t>(row) * to.row_stride;
    for (int64_t j = columns.begin; j < columns.end;) {
      float* target = PlaceOf(to, j) + shift;
      if (j % kPanelColumns > 0 || j + kPanelColumns > columns.end) {
        hn::StoreU(hn::LoadU(kTag, source + from.columns[j]), kTag, target);
        j += kStep;
        continue;
      }
      for (; j + kPanelColumns <= columns.end; j += kPanelColumns, target += to.panel_stride) {
#pragma GCC unroll 4
        for (int v = 0; v < kPanelColumns; v += kStep) {
          const int64_t column = from.columns[j + v];
          if (v % kGranule == 0) __builtin_prefetch(ahead + column);
          hn::StoreU(hn::LoadU(kTag, source + column), kTag, target + v);
        }
      }
    }
  }
}

void Pack(const Tabled<const float>& from, const Panels<float>& to) {
  const int64_t columns = std::ssize(from.columns);
  const bool has_runs = HasRunsOf(4, from.rows);
  for (int64_t done = 0; done < columns;) {
    int64_t end = done;
    while (end + kStep <= columns && IsRun({&from.columns[end], kStep})) end += kStep;
    if (end > done) {
      PackRuns(from, {done, end}, to);
    } else {
      end += kStep;
      const int64_t ahead = end < columns ? from.columns[end] - from.columns[done] : 0;
      PackApart({from.data, from.rows, from.columns.subspan(done, kStep)}, has_runs, ahead,
                PlaceOf(to, done), to.row_stride);
    }
    done = end;
  }
}

// A few rows of a product. Their part of a stays in the first-level cache while b passes through.
struct Strip {
  Offsets a_columns;
  Panels<const float> b;
  Offsets result_columns;
  bool adds;
  // For each panel, whether every vector of a result's row can be stored whole.
  std::array<bool, kMaxProductColumns / kPanelColumns> is_dense;

  int64_t rows;
  // Rows past the end repeat the last, and are not stored.
  std::array<const float*, kTileRows> a;
  std::array<const float*, kTileRows> next_a;
  std::array<float*, kTileRows> result;
};

HWY_NOINLINE void StoreEdge(const Strip& strip, Offsets columns, const Floats* totals) {
  for (; !columns.empty(); totals += kTileRows) {
    const Offsets own = columns.subspan(0, kStep);
    columns.remove_prefix(own.size());
    const bool is_dense = own.size() == kStep && IsRun(own);
    for (int64_t i = 0; i < strip.rows; ++i) {
      float* const row = strip.result[i];
      if (is_dense) {
        hn::StoreU(strip.adds ? hn::LoadU(kTag, row + own[0]) + totals[i] : totals[i], kTag,
                   row + own[0]);
        continue;
      }
      const auto lanes = ToArray(totals[i]);
      for (size_t j = 0; j < own.size(); ++j)
        row[own[j]] = strip.adds ? row[own[j]] + lanes[j] : lanes[j];
    }
  }
}

template <int kRows, int kVectors>
class Tile {
 public:
  HWY_INLINE Tile() {
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) totals_[i / kRows][i % kRows] = hn::Zero(kTag);
  }

  HWY_INLINE void Add(const std::array<const float*, kTileRows>& a, int64_t column,
                      const float* b) {
    Floats right[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) right[v] = hn::LoadU(kTag, b + v * kStep);
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      const Floats left = hn::Set(kTag, a[i][column]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) totals_[v][i] = hn::MulAdd(left, right[v], totals_[v][i]);
    }
  }

  HWY_INLINE void Store(const Strip& strip, int64_t first_column) const {
    const int64_t* columns = &strip.result_columns[first_column];
    if (strip.rows == kRows && strip.is_dense[first_column / kPanelColumns])
      return strip.adds ? StoreWhole<true>(strip, columns) : StoreWhole<false>(strip, columns);
    // Apart from the registers, so that this rare path doesn't make the main loop spill.
    Floats totals[kVectors * kTileRows];
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i)
      totals[i / kRows * kTileRows + i % kRows] = totals_[i / kRows][i % kRows];
    StoreEdge(strip, strip.result_columns.subspan(first_column, kPanelColumns), totals);
  }

 private:
  template <bool kAdds>
  HWY_INLINE void StoreWhole(const Strip& strip, const int64_t* columns) const {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const int64_t column = columns[v * kStep];
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
        float* const place = strip.result[i] + column;
        hn::StoreU(kAdds ? hn::LoadU(kTag, place) + totals_[v][i] : totals_[v][i], kTag, place);
      }
    }
  }

  Floats totals_[kVectors][kRows];
};

// A core that another thread shares runs out of instructions before arithmetic. So there are forms
// for a packed b, whose stride is a constant, and for columns of a that need no table.
template <int kRows, int kVectors, bool kIsPacked = false, bool kIsRun = false>
HWY_NOINLINE void MultiplyPanels(const Strip& strip, Range columns) {
  const std::array<const float*, kTileRows> a = strip.a;
  const int64_t b_row_stride = kIsPacked ? kPanelColumns : strip.b.row_stride;
  const float* panel = strip.b.data + columns.begin / kPanelColumns * strip.b.panel_stride;
  for (int64_t j = columns.begin; j < columns.end; j += kPanelColumns) {
#pragma GCC unroll 4
    for (int line = 0; line < kVectors * kStep; line += kGranule) {
      const int64_t column = strip.result_columns[j + line];
      const int64_t depth = strip.a_columns[std::min<size_t>(j + line, strip.a_columns.size() - 1)];
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
        __builtin_prefetch(strip.result[i] + column, 1);
        if constexpr (kIsRun) __builtin_prefetch(strip.next_a[i] + depth, 0, 2);
      }
    }
    Tile<kRows, kVectors> tile;
    const float* b = std::exchange(panel, panel + strip.b.panel_stride);
    if constexpr (kIsRun) {
      const int64_t end = strip.a_columns.back() + 1;
#pragma GCC unroll 4
      for (int64_t column = strip.a_columns[0]; column < end; ++column, b += b_row_stride)
        tile.Add(a, column, b);
    } else {
#pragma GCC unroll 4
      for (const int64_t column : strip.a_columns)
        tile.Add(a, column, std::exchange(b, b + b_row_stride));
    }
    tile.Store(strip, j);
  }
}

template <int kVectors = kTileVectors>
void MultiplyEdge(const Strip& strip, Range columns) {
  if constexpr (kVectors > 1) {
    if (columns.size() <= (kVectors - 1) * kStep) return MultiplyEdge<kVectors - 1>(strip, columns);
  }
  if (strip.rows > 4) return MultiplyPanels<kTileRows, kVectors>(strip, columns);
  if (strip.rows > 2) return MultiplyPanels<4, kVectors>(strip, columns);
  MultiplyPanels<2, kVectors>(strip, columns);
}

void Multiply(const Tabled<const float>& a, const Panels<const float>& b,
              const Tabled<float>& result, bool adds) {
  Strip strip{a.columns, b, result.columns, adds};
  const int64_t rows = std::ssize(a.rows);
  const int64_t columns = std::ssize(result.columns);
  const int64_t whole = columns / kPanelColumns * kPanelColumns;
  for (int64_t j = 0; j < columns; j += kPanelColumns) {
    const Offsets panel = result.columns.subspan(j, kPanelColumns);
    strip.is_dense[j / kPanelColumns] = panel.size() % kStep == 0 && HasRunsOf(kStep, panel);
  }
  auto* multiply_whole = MultiplyEdge<>;
  if (b.row_stride == kPanelColumns) {
    multiply_whole = MultiplyPanels<kTileRows, kTileVectors, true>;
    if (IsRun(a.columns)) multiply_whole = MultiplyPanels<kTileRows, kTileVectors, true, true>;
  }
  for (int64_t first = 0; first < rows; first += kTileRows) {
    strip.rows = std::min<int64_t>(kTileRows, rows - first);
    for (int i = 0; i < kTileRows; ++i) {
      const int64_t row = std::min(first + i, rows - 1);
      strip.a[i] = a.data + a.rows[row];
      strip.next_a[i] = a.data + a.rows[std::min(row + kTileRows, rows - 1)];
      strip.result[i] = result.data + result.rows[row];
    }
    if (whole > 0) (strip.rows > 4 ? multiply_whole : MultiplyEdge<>)(strip, {0, whole});
    if (whole < columns) MultiplyEdge(strip, {whole, columns});
  }
}

const ProductRoutines* ChooseProductRoutines() {
  static const ProductRoutines kRoutines = {kStep, kPanelColumns, Pack, Multiply};
  return &kRoutines;
}

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(ChooseProductRoutines);

const ProductRoutines& FindProductRoutines() {
  return *HWY_DYNAMIC_DISPATCH(ChooseProductRoutines)();
}

}  // namespace gradwire::cpu
#endif

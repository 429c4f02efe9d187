#include "core/cpu/simd/products.h"

#include <algorithm>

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

// A vector's width of columns that don't lie side by side.
void PackApart(const Tabled<const float>& from, float* to, int64_t stride) {
  const int64_t rows = std::ssize(from.rows);
  const int64_t columns = std::ssize(from.columns);
  for (int64_t row = 0; row < rows; row += 4) {
    const Offsets four = from.rows.subspan(row, 4);
    int64_t done = 0;
    if (columns < kStep) {
      for (int64_t i = 0; i < std::ssize(four); ++i)
        hn::StoreU(hn::Zero(kTag), kTag, to + (row + i) * stride);
    }
    for (; four.size() == 4 && done + 4 <= columns && IsRun(four); done += 4) {
      TransposeSquare(from.data + four[0], &from.columns[done], to + row * stride + done, stride);
    }
    for (int64_t i = 0; i < std::ssize(four) && done < columns; ++i) {
      const float* source = from.data + four[i];
      float* target = to + (row + i) * stride;
      for (int64_t j = done; j < columns; ++j) target[j] = source[from.columns[j]];
    }
  }
}

void Pack(const Tabled<const float>& from, float* to, int64_t stride) {
  constexpr size_t kRowsAhead = 8;
  const int64_t columns = std::ssize(from.columns);
  int64_t done = 0;
  while (done < columns) {
    int64_t end = done;
    while (end + kStep <= columns && IsRun(from.columns.subspan(end, kStep))) end += kStep;
    if (end == done) {
      PackApart({from.data, from.rows, from.columns.subspan(done, kStep)}, to + done, stride);
      end += kStep;
    } else {
      for (size_t row = 0; row < from.rows.size(); ++row) {
        const float* source = from.data + from.rows[row];
        const float* ahead =
            from.data + from.rows[std::min(row + kRowsAhead, from.rows.size() - 1)];
        for (int64_t j = done; j < end; j += kStep) {
          __builtin_prefetch(ahead + from.columns[j]);
          hn::StoreU(hn::LoadU(kTag, source + from.columns[j]), kTag, to + row * stride + j);
        }
      }
    }
    done = end;
  }
}

// What a panel's tiles have in common.
struct Panel {
  Tabled<const float> a;
  const float* b;
  int64_t b_row_stride;
  Tabled<float> result;
  bool adds;
  std::array<bool, kTileVectors>
      is_dense;  // Whether each vector of a result's row can be stored whole.
};

HWY_NOINLINE void StoreLanes(Floats totals, float* row, Offsets columns, bool adds) {
  const auto lanes = ToArray(totals);
  for (size_t j = 0; j < columns.size(); ++j) {
    row[columns[j]] = adds ? row[columns[j]] + lanes[j] : lanes[j];
  }
}

// Rows past the end repeat the last, and are not stored.
template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyTile(const Panel& panel, int64_t first_row) {
  const int64_t last_row = std::ssize(panel.a.rows) - 1;
  std::array<const float*, kRows> a;
  Floats totals[kRows][kVectors];
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
    const int64_t row = std::min(first_row + i, last_row);
    a[i] = panel.a.data + panel.a.rows[row];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      totals[i][v] = hn::Zero(kTag);
      __builtin_prefetch(
          panel.result.data + panel.result.rows[row] + panel.result.columns[v * kStep], 1);
    }
  }

  const float* b = panel.b;
  const int64_t b_row_stride = panel.b_row_stride;
#pragma GCC unroll 2
  for (const int64_t column : panel.a.columns) {
    Floats right[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) right[v] = hn::LoadU(kTag, b + v * kStep);
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      const Floats left = hn::Set(kTag, a[i][column]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) totals[i][v] = hn::MulAdd(left, right[v], totals[i][v]);
    }
    b += b_row_stride;
  }

  // Apart from the registers, so that the rare path below doesn't make the loop above spill.
  Floats finished[kRows * kVectors];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) finished[i] = totals[i / kVectors][i % kVectors];
  const int64_t rows = std::min<int64_t>(kRows, last_row + 1 - first_row);
  const int64_t* row_offsets = &panel.result.rows[first_row];
  for (int v = 0; v < kVectors; ++v) {
    float* const start = panel.result.data + panel.result.columns[v * kStep];
    if (!panel.is_dense[v]) {
      for (int64_t i = 0; i < rows; ++i) {
        StoreLanes(finished[i * kVectors + v], panel.result.data + row_offsets[i],
                   panel.result.columns.subspan(v * kStep, kStep), panel.adds);
      }
    } else if (panel.adds) {
      for (int64_t i = 0; i < rows; ++i) {
        float* place = start + row_offsets[i];
        hn::StoreU(hn::LoadU(kTag, place) + finished[i * kVectors + v], kTag, place);
      }
    } else {
      for (int64_t i = 0; i < rows; ++i)
        hn::StoreU(finished[i * kVectors + v], kTag, start + row_offsets[i]);
    }
  }
}

template <int kVectors = kTileVectors>
void MultiplyPanel(const Panel& panel) {
  if constexpr (kVectors > 1) {
    if (std::ssize(panel.result.columns) <= (kVectors - 1) * kStep) {
      return MultiplyPanel<kVectors - 1>(panel);
    }
  }
  for (int64_t row = 0; row < std::ssize(panel.a.rows); row += kTileRows) {
    const int64_t left = std::ssize(panel.a.rows) - row;
    if (left > 4) {
      MultiplyTile<kTileRows, kVectors>(panel, row);
    } else if (left > 2) {
      MultiplyTile<4, kVectors>(panel, row);
    } else {
      MultiplyTile<2, kVectors>(panel, row);
    }
  }
}

void Multiply(const Tabled<const float>& a, const float* b, int64_t b_row_stride,
              const Tabled<float>& result, bool adds) {
  Panel panel{a, b, b_row_stride, result, adds, {}};
  for (size_t v = 0; (v + 1) * kStep <= result.columns.size(); ++v) {
    panel.is_dense[v] = IsRun(result.columns.subspan(v * kStep, kStep));
  }
  MultiplyPanel(panel);
}

const ProductRoutines* ChooseProductRoutines() {
  static const ProductRoutines kRoutines = {kStep, kTileVectors * kStep, Pack, Multiply};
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

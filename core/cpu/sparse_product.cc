#include "core/cpu/sparse_product.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "core/base/math.h"
#include "core/base/status.h"
#include "core/cpu/tiling.h"

namespace gradwire::cpu {
namespace {

// The most of the sparse factor that a thread prepares at once.
constexpr int64_t kSparseBlockRows = 256;
constexpr int64_t kSparseBlockDepth = 1024;
constexpr int64_t kMinSparseBlockRows = 64;
constexpr int64_t kMinSparseBlockDepth = 128;
constexpr int64_t kNegligibleScratchBytes = 2 << 20;
constexpr int64_t kSparseAlignment = 16;
constexpr int64_t kSparsePartsPerThread = 4;
// Below this many multiplications, the sample alone would be felt.
constexpr double kMinSparseWork = 1 << 23;

// Measured, in a library's multiplications: one of ours, and the handling of one element.
constexpr double kMultiplyCost = 1.15;
constexpr double kVisitCost = 0.1;  // Also of a multiplication that is left out.
constexpr double kPackCost = 14;
constexpr double kPrepareCost = 24;
constexpr double kResultCost = 14;
constexpr double kTransposedResultCost = 36;

// Places that are spread evenly over `size`, but fall into step with no period of the data. The
// steps are irrational fractions of 2^32.
int64_t ScatteredPlace(int64_t number, uint32_t step, int64_t size) {
  return int64_t{static_cast<uint32_t>(number) * step} * size >> 32;
}

// The share of nonzero elements in some short runs.
double SampleDensity(const Grid<const float>& grid, int64_t first_run, int64_t runs) {
  if (grid.column_stride != 1) return SampleDensity(grid.Transposed(), first_run, runs);
  const int64_t length = std::min<int64_t>(grid.columns, 16);
  int64_t nonzeros = 0;
  for (int64_t run = first_run; run < first_run + runs; ++run) {
    const float* first = grid.At(ScatteredPlace(run, 0xC13FA9A9, grid.rows),
                                 ScatteredPlace(run, 0x91E10DA5, grid.columns - length + 1));
    nonzeros += length - std::count(first, first + length, 0.0F);
  }
  return static_cast<double>(nonzeros) / static_cast<double>(runs * length);
}

}  // namespace

SparseProduct::SparseProduct(const MatmulCall& call, Side side, int threads)
    : call_(call), side_(side), threads_(threads) {
  const auto [rows, columns] =
      side == Side::kLeft ? std::pair(call.m, call.n) : std::pair(call.n, call.m);
  const double work = static_cast<double>(call.m * call.n) * static_cast<double>(call.k);
  if (routines_ == nullptr || call.dtype != DType::kFloat32 || work < kMinSparseWork ||
      columns < routines_->panel_columns * 3 / 4) {
    return;
  }
  panels_ = static_cast<int>(CeilDiv(columns, routines_->panel_columns));
  row_parts_ = static_cast<int>(
      std::max(CeilDiv(rows, kSparseBlockRows),
               std::min(CeilDiv(threads, call.batch * panels_), rows / kMinSparseBlockRows)));
  const int64_t blocks = call.batch * row_parts_;
  if (blocks * panels_ < threads || blocks * panels_ > std::numeric_limits<int>::max()) return;
  if (threads > 1) {
    column_parts_ = static_cast<int>(
        std::min<int64_t>(panels_, CeilDiv(kSparsePartsPerThread * threads, blocks)));
  }

  if (!FitScratch(rows)) return;

  const auto cost_of = [](double cost, int64_t repeats, int64_t uses) {
    return cost * static_cast<double>(repeats) / static_cast<double>(uses);
  };
  fixed_cost_ = kVisitCost + cost_of(kPackCost, row_parts_, rows) +
                cost_of(kPrepareCost, std::min(column_parts_, threads), columns) +
                cost_of(side == Side::kLeft ? kResultCost : kTransposedResultCost, rounds_, call.k);
}

// Every run pays for the scratch, used or not, so it is kept within the size of the matrices.
bool SparseProduct::FitScratch(int64_t rows) {
  const int64_t elements = call_.m * call_.k + call_.k * call_.n + call_.m * call_.n;
  const int64_t most_bytes =
      std::max(call_.batch * elements * int64_t{sizeof(float)}, kNegligibleScratchBytes);
  const auto largest_share = [](int64_t total, int parts) {
    return CeilDiv(CeilDiv(total, kSparseAlignment), parts) * kSparseAlignment;
  };
  for (int64_t depth = kSparseBlockDepth; depth >= kMinSparseBlockDepth; depth /= 2) {
    rounds_ = static_cast<int>(CeilDiv(call_.k, depth));
    const int64_t each_bytes =
        routines_->scratch_bytes(largest_share(rows, row_parts_), largest_share(call_.k, rounds_));
    scratch_bytes_ = threads_ * RoundUp(each_bytes, kBufferAlignment);
    if (scratch_bytes_ <= most_bytes) return true;
  }
  return false;
}

SparseProduct::Operands SparseProduct::OperandsOf(std::byte* const* buffers, int64_t batch) const {
  const auto grid_of = [&](const Matrix& matrix, int64_t rows, int64_t columns) {
    const auto* data = reinterpret_cast<const float*>(buffers[matrix.buffer]);
    return Grid<const float>{data + matrix.offset + batch * matrix.batch_stride, rows, columns,
                             matrix.row_stride, matrix.column_stride};
  };
  const Grid<const float> a = grid_of(call_.a, call_.m, call_.k);
  const Grid<const float> b = grid_of(call_.b, call_.k, call_.n);
  const Grid<float> result = {
      reinterpret_cast<float*>(buffers[call_.result]) + batch * call_.m * call_.n, call_.m, call_.n,
      call_.n};
  if (side_ == Side::kLeft) return {a, b, result};
  return {b.Transposed(), a.Transposed(), result.Transposed()};
}

double SparseProduct::EstimateCost(std::byte* const* buffers) const {
  constexpr int kSamples = 8;
  constexpr int kRunsEach = 8;
  double density = 0;
  for (int i = 0; i < kSamples && fixed_cost_ + kMultiplyCost * density < 1; ++i) {
    const Grid<const float> left =
        OperandsOf(buffers, ScatteredPlace(i, 0x9E3779B9, call_.batch)).left;
    density += SampleDensity(left, int64_t{i} * kRunsEach, kRunsEach) / kSamples;
  }
  return fixed_cost_ + kMultiplyCost * density;
}

bool SparseProduct::MultiplyPanels(const Operands& block, int column_part, bool adds,
                                   std::byte* scratch) const {
  const auto columns_of = [&](int64_t panel) {
    return ShareOf(block.right.columns, panels_, static_cast<int>(panel % panels_),
                   routines_->lanes);
  };
  const Range depths = {0, block.right.rows};
  const Range panels = ShareOf(panels_, column_parts_, column_part, 1);
  for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
    const SparsePanel work = {
        .right = block.right.Block(depths, columns_of(panel)),
        .result = block.result.Block({0, block.result.rows}, columns_of(panel)),
        .adds = adds,
        .next_right = panel + 1 < panels.end ? block.right.Block(depths, columns_of(panel + 1))
                                             : Grid<const float>()};
    if (!routines_->multiply(work, scratch)) return false;
  }
  return true;
}

absl::StatusOr<bool> SparseProduct::Run(std::byte* const* buffers, std::byte* scratch,
                                        RunParts run_parts) const {
  const auto parts = static_cast<int>(call_.batch * row_parts_ * column_parts_);
  std::atomic<bool> is_finite = true;
  for (int round = 0; round < rounds_ && is_finite; ++round) {
    const Range depths = ShareOf(call_.k, rounds_, round, kSparseAlignment);
    absl::InlinedVector<int, 64> prepared_blocks(threads_, -1);
    GW_RETURN_IF_ERROR(run_parts(parts, [&](int part, int thread) {
      if (!is_finite) return;
      const int block = part / column_parts_;
      const auto [left, right, result] = OperandsOf(buffers, block / row_parts_);
      const Range rows = ShareOf(left.rows, row_parts_, block % row_parts_, kSparseAlignment);
      const Range columns = {0, right.columns};
      const Operands operands = {left.Block(rows, depths), right.Block(depths, columns),
                                 result.Block(rows, columns)};
      std::byte* const own_scratch = scratch + thread * (scratch_bytes_ / threads_);
      if (std::exchange(prepared_blocks[thread], block) != block)
        routines_->prepare(operands.left, own_scratch);
      if (!MultiplyPanels(operands, part % column_parts_, round > 0, own_scratch))
        is_finite = false;
    }));
  }
  return is_finite.load();
}

}  // namespace gradwire::cpu

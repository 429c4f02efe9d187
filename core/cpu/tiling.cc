#include "core/cpu/tiling.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "absl/algorithm/container.h"
#include "core/base/math.h"
#include "core/cpu/simd/routines.h"

namespace gradwire::cpu {
namespace {

constexpr double kMinPartWork = 8 * kWorkPerMicrosecond;
constexpr int kMemoryAccessWork = 4;

// A few tiles of this size fit in a first-level cache.
constexpr int64_t kTileElements = 1024;
constexpr int64_t kMinWideColumns = kTileElements / 3;
constexpr int64_t kSpanColumns = 4 * kTileElements;
constexpr int64_t kPanelRows = 32;
constexpr int64_t kPanelColumns = kTileElements;
constexpr int64_t kMinPartColumns = 256;
constexpr int64_t kWideBlockRows = 64;
// A block that is swept more than once has to stay in the cache meanwhile.
constexpr int64_t kSweptBlockElements = 8192;

double WorkOf(const Kernel& kernel) {
  double per_point = 0;
  double per_row = 0;
  for (const Instruction& instruction : kernel.instructions) {
    const int work = instruction.kind == Instruction::Kind::kElementwise
                         ? InfoOf(instruction.elementwise).cost
                         : kMemoryAccessWork;
    const bool is_by_column = instruction.varies == Varies::kByColumn;
    if (instruction.varies == Varies::kByRow) per_row += work;
    if (instruction.varies == Varies::kByBoth) per_point += work;
    if (is_by_column) per_point += static_cast<double>(work) / static_cast<double>(kernel.rows());
  }
  per_point += kMemoryAccessWork * Count(kernel.sinks);
  return (per_point * static_cast<double>(kernel.columns()) + per_row) *
         static_cast<double>(kernel.rows());
}

bool HasSink(const Kernel& kernel, Sink::Kind kind) {
  return absl::c_any_of(kernel.sinks, [kind](const Sink& sink) { return sink.kind == kind; });
}

bool HasTransposedAccess(const Kernel& kernel) {
  const auto is_transposed = [&](const auto& user) { return IsTransposed(kernel, user.access); };
  return absl::c_any_of(kernel.instructions, is_transposed) ||
         absl::c_any_of(kernel.sinks, is_transposed);
}

void ChooseTiles(const Kernel& kernel, Tiling& tiling) {
  const bool is_swept = kernel.has_row_reduction();
  tiling.has_panels = HasTransposedAccess(kernel) && (!is_swept || tiling.columns <= kSpanColumns);
  // A narrow tile has to be tall enough to use whole cache lines of a transposed access.
  tiling.is_narrow =
      tiling.columns < (tiling.has_panels ? kTileElements / kGranule : kMinWideColumns);
  if (tiling.is_narrow) {
    // Only a tile of whole granules can be computed straight into its destination.
    const int64_t step = kGranule / std::gcd(tiling.columns, kGranule);
    const int64_t most_rows = kTileElements / tiling.columns;
    tiling.block_rows =
        std::min(tiling.rows, most_rows - (most_rows < step ? 0 : most_rows % step));
    tiling.span_columns = tiling.columns;
    tiling.tile_elements = tiling.block_rows * tiling.columns;
    return;
  }
  int64_t most_rows = is_swept ? kSweptBlockElements / tiling.columns : kWideBlockRows;
  if (tiling.has_panels) most_rows = kPanelRows;
  const int64_t most_columns = tiling.has_panels ? kPanelColumns : kSpanColumns;
  tiling.block_rows = std::clamp<int64_t>(most_rows, 1, tiling.rows);
  tiling.span_columns = is_swept ? tiling.columns : std::min(tiling.columns, most_columns);
  tiling.tile_elements = std::min(tiling.span_columns, kTileElements);
}

void ChooseParts(const Kernel& kernel, int threads, Tiling& tiling) {
  int64_t parts = CountParts(tiling.work, MostParts(threads));
  if (parts > threads) parts -= parts % threads;

  int64_t most_row_parts = tiling.is_narrow ? CeilDiv(tiling.rows, tiling.block_rows) : tiling.rows;
  if (HasSink(kernel, Sink::Kind::kColumnReduce)) {
    // Each part's totals are as large as two rows, and one thread adds them all up.
    most_row_parts = std::min(most_row_parts, std::max<int64_t>(threads, tiling.rows / 128));
  }
  if (HasSink(kernel, Sink::Kind::kScatter)) most_row_parts = 1;
  const int64_t most_column_parts =
      tiling.is_narrow || kernel.has_row_reduction() ? 1 : tiling.columns / kMinPartColumns;

  // Splitting columns repeats no work on them, but memory is read faster in long runs.
  if (most_column_parts > 1 && (tiling.columns >= threads * kSpanColumns ||
                                most_row_parts < std::min(parts, 2L * threads))) {
    const int64_t useful_parts = std::max<int64_t>(threads, tiling.columns / kSpanColumns);
    tiling.column_parts = static_cast<int>(std::min({parts, most_column_parts, useful_parts}));
    parts = CeilDiv(std::min<int64_t>(parts, threads), tiling.column_parts);
  }
  tiling.row_parts = static_cast<int>(std::min(parts, most_row_parts));
}

}  // namespace

int CountParts(double work, int most_parts) {
  return static_cast<int>(std::clamp<double>(work / kMinPartWork, 1, most_parts));
}

Range ShareOf(int64_t total, int parts, int part, int64_t alignment) {
  if (parts == 1) return {0, total};
  const int64_t units = CeilDiv(total, alignment);
  return {units * part / parts * alignment,
          std::min(total, units * (part + 1) / parts * alignment)};
}

Range Tiling::RowsOf(int part) const {
  return ShareOf(rows, row_parts, part / column_parts, is_narrow ? block_rows : 1);
}

Range Tiling::ColumnsOf(int part) const {
  return ShareOf(columns, column_parts, part % column_parts, kMinPartColumns / 2);
}

bool IsTransposed(const Kernel& kernel, const Access& access) {
  const int rank = Count(kernel.dims);
  if (access.buffer < 0 || Count(access.strides) != rank) return false;
  return kernel.row_rank > 0 && kernel.row_rank < rank &&
         std::abs(access.strides[kernel.row_rank - 1]) == 1 &&
         std::abs(access.strides.back()) >= kGranule;
}

Tiling ChooseTiling(const Kernel& kernel, int threads) {
  Tiling tiling{.rows = kernel.rows(), .columns = kernel.columns(), .work = WorkOf(kernel)};
  ChooseTiles(kernel, tiling);
  ChooseParts(kernel, threads, tiling);
  return tiling;
}

}  // namespace gradwire::cpu

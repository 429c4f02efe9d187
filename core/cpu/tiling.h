#pragma once

#include <cstdint>

#include "core/compiler/plan.h"
#include "core/cpu/view.h"

namespace gradwire::cpu {

// Work is counted in additions of one element. A core does about this many in a microsecond.
inline constexpr double kWorkPerMicrosecond = 40'000;

// Spare parts let the others make up for a thread that starts late or loses its core.
constexpr int MostParts(int threads) { return threads == 1 ? 1 : 8 * threads; }

// How many parts to cut work into: enough for all the threads, unless they would be too small to
// be worth handing out.
int CountParts(double work, int most_parts);

// Share number `part` of `total` things. Shares begin at multiples of `alignment`, and are empty
// only if there are more parts than such multiples.
Range ShareOf(int64_t total, int parts, int part, int64_t alignment);

// How a kernel's points are cut up, from the largest piece to the smallest. A thread takes a part.
// It works through the part's columns a span at a time, a span's rows a block at a time, and a
// block a tile at a time.
struct Tiling {
  int64_t rows = 1;
  int64_t columns = 1;
  double work = 0;

  int row_parts = 1;
  int column_parts = 1;
  int64_t span_columns = 1;  // All of them, where the kernel reduces rows.
  int64_t block_rows = 1;
  // Narrow rows lie end to end, and a whole block is one tile. Else a tile is a piece of one row.
  bool is_narrow = false;
  int64_t tile_elements = 1;
  // Whether blocks are shaped so that transposed accesses can be copied a whole block at a time.
  bool has_panels = false;

  int parts() const { return row_parts * column_parts; }
  Range RowsOf(int part) const;
  Range ColumnsOf(int part) const;
};

// Whether the access is far apart along a row, and close together down a column.
bool IsTransposed(const Kernel& kernel, const Access& access);

// Depends on nothing else, so the order of every sum, and with it each result's bits, is fixed.
Tiling ChooseTiling(const Kernel& kernel, int threads);

}  // namespace gradwire::cpu

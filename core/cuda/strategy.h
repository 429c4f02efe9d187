#pragma once

#include <cstdint>

#include "core/cuda/launch.h"

namespace gradwire::cuda {

// How a kernel's points are spread over threads. A block is `width` threads across, each with
// `lanes` adjacent columns, by height() rows.
struct Strategy {
  enum class Kind : uint8_t {
    // No row reduction. Blocks tile the columns in x and stride over the rows in y.
    kTiles,
    // `width` threads own a row, and keep all of it in registers: `packs` of lanes each.
    kResidentRows,
    // `width` threads own a row that is too long for that, and read it again for each sweep.
    kStreamedRows,
  };

  Kind kind = Kind::kTiles;
  int lanes = 1;
  int packs = 1;
  int width = 1;
  bool has_tail = false;   // One row, whose last columns may not fill a pack.
  bool is_wide = false;    // Needs 64-bit offsets.
  bool is_serial = false;  // One thread visits all of a column, so a scatter needs no atomics.
  bool is_member = false;  // Of a batch, so its pointers come from a table.
  bool outlines_long_functions = false;  // Calls one copy of each, to compile in good time.
  int64_t blocks_x = 1;
  int64_t blocks_y = 1;

  int height() const { return kBlockThreads / width; }
};

Strategy ChooseStrategy(const Kernel& kernel, const CodegenOptions& options);
// For a member of a batch, which has at most `max_blocks` blocks to itself.
Strategy ChooseMemberStrategy(const Kernel& kernel, const CodegenOptions& options,
                              int64_t max_blocks);

// Such as sin, of which each inlined copy takes NVRTC tens of milliseconds.
bool IsLongFunction(const Instruction& instruction);

// The least power of two that is at least `count`, within [low, high].
int PowerOfTwoFor(int64_t count, int low, int high);

}  // namespace gradwire::cuda

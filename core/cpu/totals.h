// Carries column and total reductions from tiles to their buffers. Sums are taken in stages, a few
// dozen rows in their own type and the rest in the wide one, so that long ones don't stall.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/cpu/program.h"

namespace gradwire::cpu {

// Where a run's data lies.
struct RunMemory {
  std::byte* const* buffers = nullptr;  // One for each of the plan's.
  std::byte* partials = nullptr;
};

// One part's share of one reduction, kept in a thread's scratch memory.
class Totals {
 public:
  // Of `columns`, for a column reduction.
  Totals(const TileProgram& program, const Reduction& reduction, std::byte* scratch, Range columns);

  void Reset() const;
  // Moves a column reduction's subtotals into its totals.
  void Flush() const;
  // Writes to the buffer, or to the part's copy where there are several.
  void Deliver(int part, const RunMemory& memory) const;

 private:
  const Tiling& tiling_;
  const Reduction& reduction_;
  Range columns_;
  int64_t count_;  // A narrow tile has a total for each of its points, until the end.
  std::byte* totals_;
  std::byte* subtotals_ = nullptr;
};

// Combines the parts' copies in their order, once all have been delivered.
void FinishReductions(const TileProgram& program, const RunMemory& memory);

}  // namespace gradwire::cpu

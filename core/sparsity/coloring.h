// Columns of one color are summed by one forward derivative, and rows of one color by one reverse
// derivative. A coloring serves a pattern if every entry is alone in one of those sums.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/sparsity/pattern.h"

namespace gradwire::sparsity {

enum class Side : uint8_t { kColumns, kRows };

struct Coloring {
  Side side = Side::kColumns;
  int32_t color_count = 0;
  std::vector<int32_t> colors;  // Of each column or row, from 0.

  // From a client's colors, which may be any integers.
  static absl::StatusOr<Coloring> Create(Side side, absl::Span<const int64_t> labels);
};

// By columns or by rows, whichever takes fewer colors. Both functions are greedy, and take time
// linear in the entries for each 64 colors.
absl::StatusOr<Coloring> Color(const Pattern& pattern);

// A star coloring of a symmetric pattern's columns: each entry or its mirror image is alone.
absl::StatusOr<Coloring> ColorSymmetric(const Pattern& pattern);

}  // namespace gradwire::sparsity

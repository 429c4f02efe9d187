#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "core/sparsity/coloring.h"
#include "core/sparsity/pattern.h"

namespace gradwire::sparsity {

// Where each entry is in the compressed matrix, which is row-major and has a row for each color:
// the sum of that color's columns, or of its rows. With `symmetric`, which the pattern must then
// be, an entry and its mirror image are read from the same place. INVALID_ARGUMENT, naming two
// lines that clash, for a coloring that doesn't serve the pattern. Linear in the entries.
absl::StatusOr<std::vector<int64_t>> CompressedPositions(const Pattern& pattern,
                                                         const Coloring& coloring, bool symmetric);

}  // namespace gradwire::sparsity

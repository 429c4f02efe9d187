// Past any of these, the functions of this folder return RESOURCE_EXHAUSTED.
#pragma once

#include <cstdint>

namespace gradwire::sparsity {

// Of a pattern, and also the most rows and columns. So every number in one fits an int32.
inline constexpr int64_t kMaxEntries = int64_t{1} << 27;
inline constexpr int32_t kMaxColors = 1 << 16;

// While detecting: the elements of one value, the column numbers held for all values, and the
// elements and column numbers visited.
inline constexpr int64_t kMaxTracedElements = int64_t{1} << 28;
inline constexpr int64_t kMaxHeldColumns = int64_t{1} << 29;
inline constexpr int64_t kMaxDetectionSteps = int64_t{1} << 32;

}  // namespace gradwire::sparsity

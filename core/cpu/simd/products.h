// The inner loops of a float32 matrix product. They reach an element as the sum of two offsets from
// tables, so a factor may have any layout.
#pragma once

#include <cstdint>

#include "absl/types/span.h"

namespace gradwire::cpu {

using Offsets = absl::Span<const int64_t>;

// Element [i][j] is data[rows[i] + columns[j]].
template <typename T>
struct Tabled {
  T* data;
  Offsets rows;
  Offsets columns;
};

// A matrix cut into row-major panels of `panel_columns` each.
template <typename T>
struct Panels {
  T* data;
  int64_t row_stride;
  int64_t panel_stride;
};

inline constexpr int64_t kMaxProductColumns = 256;

struct ProductRoutines {
  int lanes;
  int panel_columns;

  // Copies, and fills the rest of each row's last vector with zeros.
  void (*pack)(const Tabled<const float>& from, const Panels<float>& to);
  // result = a @ b, or += with `adds`. It reads b in whole vectors.
  void (*multiply)(const Tabled<const float>& a, const Panels<const float>& b,
                   const Tabled<float>& result, bool adds);
};

const ProductRoutines& FindProductRoutines();

inline bool IsRun(Offsets offsets) {
  int64_t differences = 0;
  for (size_t i = 1; i < offsets.size(); ++i) differences |= offsets[i] - offsets[i - 1] - 1;
  return differences == 0;
}

}  // namespace gradwire::cpu

#pragma once

#include <optional>

#include "core/graph/graph.h"

namespace gradwire {

// A gradient that is zero outside the rows that gathers read. Rows that repeat add up.
struct GatheredRows {
  Value numbers;  // An int64 vector.
  Value values;   // A row for each.
};

// Nothing unless `gradient` only scatters rows onto zeros, and they are few enough to keep apart.
std::optional<GatheredRows> FindGatheredRows(Value gradient);

}  // namespace gradwire

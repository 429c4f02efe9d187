#pragma once

#include <optional>

#include "core/compiler/views.h"

namespace gradwire {

// The language picks one element of each row as sum(select(column == index, x, 0)), because the
// gradient of that fuses. Where `masked` is such a select, this gives its sum along `axis` with no
// loop, by computing x at the index alone. `masked` is in a simplified graph.
std::optional<Value> SumOfPicked(Value masked, int axis, ViewTable& views);

}  // namespace gradwire

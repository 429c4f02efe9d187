// Indices that are sums of coordinates, as a sliding window's are. To gather by one is only to take
// a view, whose elements may overlap, and a matmul can scatter by one as it goes.
#pragma once

#include <optional>

#include "core/compiler/views.h"

namespace gradwire {

// Gather(table, index) as a kRestride: the element at windows[0].starts[0] + dot(steps,
// coordinates) of the node beneath `table`. Both operands have plain strides.
std::optional<Value> GatherAsView(Value table, Value index, ViewTable& views);

// A scatter-add of a float32 matmul as a kAddProduct, which never stores the product. Its operands
// are the base, the two factors, and a view of an iota that says where each element goes.
std::optional<Value> ScatterAsProduct(Value base, Value index, Value updates, ViewTable& views);

}  // namespace gradwire

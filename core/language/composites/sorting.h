#pragma once

#include <cstdint>
#include <optional>

#include "core/language/composites/tensor.h"

namespace gradwire::language {

enum class Order : uint8_t { kAscending, kDescending };

struct Sorted {
  Tensor values;
  Tensor indices;  // Where along the axis each value came from.
};

// The first `count` in `order` along `axis`, or all of them. Equal elements keep their order, and
// NaN counts as the largest.
Sorted Sort(const Tensor& x, int64_t axis, Order order,
            std::optional<int64_t> count = std::nullopt);

}  // namespace gradwire::language

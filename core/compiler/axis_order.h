// A node is computed and stored in row-major order. Where its operands lie in memory in another, as
// a convolution's channels do, it is better computed in theirs and seen through a transpose. Chains
// of such nodes then move nothing.
#pragma once

#include <optional>

#include "absl/types/span.h"
#include "core/compiler/views.h"

namespace gradwire {

class AxisOrder {
 public:
  // The order that most of the elements of `values` have in memory, unless row-major will do.
  static std::optional<AxisOrder> Of(absl::Span<const Value> values, ViewTable& views);

  // Into this order, and back.
  Value Apply(Value x) const;
  Dims Apply(const Dims& by_axis) const;
  int64_t PlaceOf(int64_t axis) const { return inverse_[axis]; }
  Value Undo(Value x) const;

 private:
  explicit AxisOrder(Dims axes);

  Dims axes_;  // Outermost first.
  Dims inverse_;
};

}  // namespace gradwire

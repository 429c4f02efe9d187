#include "core/compiler/pick.h"

#include <utility>

#include "core/compiler/fold.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

using enum Elementwise;

// Bounds the search, and so its recursion. A larger expression is left to the sum.
constexpr int kMaxNodesVisited = 16;

class Picker {
 public:
  Picker(ViewTable& views, const Shape& shape, int axis)
      : views_(views), shape_(shape), axis_(axis), lines_(shape) {
    lines_[axis] = 1;
  }

  // The checked index that `mask` compares with the coordinate along the axis.
  std::optional<Value> IndexOf(Value mask) {
    if (!mask.node().Is(kEqual)) return std::nullopt;
    Dims coordinate(shape_.size(), 0);
    coordinate[axis_] = 1;
    const View left = views_.Of(mask.operand(0).id());
    const Value index = mask.operand(1);
    const Value check = BaseOf(index);
    const bool is_one_hot = mask.graph().node(left.base).op == Op::kIota &&
                            left.layout == Layout(0, shape_, coordinate) &&
                            check.node().Is(kCheckIndex) && StrideOf(index) == 0 &&
                            check.operand(1).node().scalar.integer() == shape_[axis_];
    return is_one_hot ? std::optional(FirstOfEachLine(index)) : std::nullopt;
  }

  std::optional<Value> At(Value x, Value index) {
    if (++visited_ > kMaxNodesVisited) return std::nullopt;
    if (x.node().op == Op::kFull || StrideOf(x) == 0) return FirstOfEachLine(x);
    const Value base = BaseOf(x);
    if (base.node().op == Op::kInput || base.node().op == Op::kMatmul) {
      const Value stride = Full(x.graph(), index.type(), Scalar::OfInteger(StrideOf(x)));
      return Gather(Reshape(base, {base.element_count()}), LineStarts(x) + index * stride);
    }
    if (x.node().op != Op::kElementwise || x.node().Is(kCopy)) return std::nullopt;
    absl::InlinedVector<Value, 3> operands;
    for (const NodeId operand : x.node().operands) {
      const std::optional<Value> picked = At({&x.graph(), operand}, index);
      if (!picked) return std::nullopt;
      operands.push_back(*picked);
    }
    Node node = x.node();
    node.type.shape = lines_;
    return AddFolded(std::move(node), operands);
  }

 private:
  Value BaseOf(Value x) { return {&x.graph(), views_.Of(x.id()).base}; }
  Dims StridesOf(Value x) { return views_.Of(x.id()).layout.StridesFor(shape_).value(); }
  int64_t StrideOf(Value x) { return StridesOf(x)[axis_]; }
  Value FirstOfEachLine(Value x) const { return Corner(x, lines_); }

  // Where each line of x starts in its base: the same views, taken of the base's positions.
  Value LineStarts(Value x) {
    return FirstOfEachLine(ViewedLike(Iota(x.graph(), BaseOf(x).shape()), x, views_).value());
  }

  ViewTable& views_;
  const Shape& shape_;
  const int axis_;
  Shape lines_;
  int visited_ = 0;
};

}  // namespace

std::optional<Value> SumOfPicked(Value masked, int axis, ViewTable& views) {
  const bool is_negated = masked.node().Is(kNegate);
  if (is_negated) masked = masked.operand(0);
  if (!masked.node().Is(kSelect)) return std::nullopt;
  const Node& otherwise = masked.operand(2).node();
  if (otherwise.op != Op::kFull || otherwise.scalar != Scalar()) return std::nullopt;

  Picker picker(views, masked.shape(), axis);
  const std::optional<Value> index = picker.IndexOf(masked.operand(0));
  const std::optional<Value> picked = index ? picker.At(masked.operand(1), *index) : std::nullopt;
  if (!picked) return std::nullopt;
  // Always true. It keeps the index's check alive where x doesn't vary along the axis.
  const Value sum = Select(Apply(kLessEqual, 0, *index), *picked, FullLike(*picked, 0));
  return is_negated ? -sum : sum;
}

}  // namespace gradwire

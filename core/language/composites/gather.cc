#include "core/language/composites/gather.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "core/base/math.h"
#include "core/language/composites/views.h"
#include "core/language/error.h"

namespace gradwire::language {
namespace {

using enum Elementwise;

// Longer literals wait for the run, so that using one in a loop stays cheap.
constexpr int64_t kMaxIndicesCheckedEarly = 256;

// Fails for indices that are known to be out of range.
bool IsKnownInRange(Value indices, int64_t size, int axis) {
  if (indices.element_count() == 0) return true;
  if (IsIota(indices)) {
    CheckedIndex(std::min(indices.element_count() - 1, size), size, axis);
    return true;
  }
  std::vector<int64_t> known;
  const Node& node = indices.node();
  if (node.op == Op::kFull) known = {node.scalar.integer()};
  if (node.op == Op::kLiteral && indices.element_count() <= kMaxIndicesCheckedEarly) {
    known = indices.graph().literals()[node.index].ToIntegers();
  }
  bool unchanged = !known.empty();
  for (const int64_t index : known) unchanged &= CheckedIndex(index, size, axis) == index;
  return unchanged;
}

}  // namespace

int64_t CheckedIndex(int64_t index, int64_t size, int axis) {
  if (index < -size || index >= size) {
    Fail("index ", index, " is out of range for axis ", axis, " of size ", size);
  }
  return index < 0 ? index + size : index;
}

Value CheckedIndices(const Tensor& indices, int64_t size, int axis, absl::string_view place) {
  if (!IsInteger(indices.dtype)) Fail("expected integer indices, found ", DTypeName(indices.dtype));
  const Value wide = Convert(indices, {DType::kInt64}).value;
  if (IsKnownInRange(wide, size, axis)) return wide;
  if (size == 0) Fail("every index is out of range for axis ", axis, " of size 0");
  return CheckIndex(wide, size, absl::StrCat(place, ", axis ", axis));
}

bool IsIota(Value x) {
  const Value source = x.node().op == Op::kReshape ? x.operand(0) : x;
  return source.node().op == Op::kIota;
}

Value NarrowestForm(const Tensor& x) {
  const bool widened = x.value.node().Is(kCast) && x.value.operand(0).dtype() == x.dtype && !x.weak;
  return widened ? x.value.operand(0) : x.value;
}

Tensor GatherAlong(const Tensor& x, Value indices, int axis) {
  Dims to_front = AllAxes(x.rank());
  std::rotate(to_front.begin(), to_front.begin() + axis, to_front.begin() + axis + 1);
  const Value rows = Gather(Transpose(NarrowestForm(x), to_front), indices);
  Dims back = AllAxes(rows.rank());
  std::rotate(back.begin(), back.begin() + indices.rank(), back.begin() + indices.rank() + axis);
  return x.With(Transpose(Cast(rows, x.value.dtype()), back));
}

Tensor GatherInLines(const Tensor& x, Value indices, int axis) {
  const Dims strides = RowMajorStrides(x.shape());
  Value positions = indices * Integer(x.graph(), strides[axis]);
  for (int other = 0; other < x.rank(); ++other) {
    if (other == axis || x.shape()[other] == 1) continue;
    positions =
        positions + Coordinates(x.graph(), x.shape(), other) * Integer(x.graph(), strides[other]);
  }
  return GatherAlong(Ravel(x), positions, 0);
}

Tensor PickAlong(const Tensor& x, Value indices, int axis) {
  const Value chosen = Apply(kEqual, Coordinates(x.graph(), x.shape(), axis), indices);
  const Value masked = Select(chosen, x.value, Full(x.graph(), {x.value.dtype(), {}}, 0.0));
  return x.With(Reduce(x.dtype == DType::kBool ? Combiner::kMax : Combiner::kSum, masked, {axis}));
}

Value InsideWindow(Graph& graph, const Shape& shape, const Window& window, const Shape& box) {
  if (ElementCount(box) == 0) return Integer(graph, 0, DType::kBool);
  std::vector<Value> tests;
  for (int axis = 0; axis < Count(shape); ++axis) {
    if (box[axis] == shape[axis]) continue;
    const Value at = Coordinates(graph, shape, axis);
    const int64_t step = window.steps[axis];
    const auto [low, high] =
        std::minmax({window.starts[axis], window.starts[axis] + (box[axis] - 1) * step});
    if (low == high) {
      tests.push_back(Apply(kEqual, at, Integer(graph, low)));
      continue;
    }
    if (low > 0) tests.push_back(Apply(kLessEqual, Integer(graph, low), at));
    if (high < shape[axis] - 1) tests.push_back(Apply(kLessEqual, at, Integer(graph, high)));
    if (const int64_t stride = std::abs(step); stride > 1) {
      const Value phase = Apply(kModulo, at, Integer(graph, stride));
      tests.push_back(Apply(kEqual, phase, Integer(graph, low % stride)));
    }
  }
  Value inside = tests.empty() ? Integer(graph, 1, DType::kBool) : tests[0];
  for (size_t i = 1; i < tests.size(); ++i) inside = Apply(kAnd, inside, tests[i]);
  return inside;
}

}  // namespace gradwire::language

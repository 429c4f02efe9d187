// Operators that put a tensor's elements in new places.
#include <algorithm>
#include <array>

#include "core/base/math.h"
#include "core/language/composites/assembly.h"
#include "core/language/composites/creation.h"
#include "core/onnx/operators/operator.h"

namespace gradwire::onnx {
namespace {

// Before any work for each axis.
Dims OfFewAxes(Dims numbers) {
  if (Count(numbers) > kMaxRank)
    Fail("expected at most ", kMaxRank, " axes, found ", numbers.size());
  return numbers;
}

Results LowerReshape(Operation& op) {
  Shape shape = OfFewAxes(op.KnownInts(1));
  for (int axis = 0; axis < Count(shape) && !op.Flag("allowzero"); ++axis) {
    if (shape[axis] == 0) shape[axis] = op[0].shape()[CheckAxis(axis, op[0].rank())];
  }
  return {Reshape(op[0], shape)};
}

Results LowerFlatten(Operation& op) {
  const Shape& shape = op[0].shape();
  const int64_t given = op.Int("axis", 1);
  const int axis = given == op[0].rank() ? op[0].rank() : CheckAxis(given, op[0].rank());
  return {Reshape(op[0], {ElementCount({shape.begin(), shape.begin() + axis}),
                          ElementCount({shape.begin() + axis, shape.end()})})};
}

Results LowerExpand(Operation& op) {
  const Shape asked = OfFewAxes(op.KnownInts(1));
  CheckShape(asked);
  const std::optional<Shape> shape = BroadcastShapes(op[0].shape(), asked);
  if (!shape) Fail("expected a shape that broadcasts with the input, found ", ShapeToString(asked));
  return {BroadcastTo(op[0], *shape)};
}

Results LowerSqueeze(Operation& op) {
  std::optional<Dims> axes = op.IntsAt(1, "axes");
  if (axes && axes->empty() && !op.Has(1)) axes.reset();
  return {Squeeze(op[0], axes)};
}

Results LowerUnsqueeze(Operation& op) {
  const std::optional<Dims> axes = op.IntsAt(1, "axes");
  if (!axes) Fail("it lacks its axes");
  return {ExpandDims(op[0], OfFewAxes(*axes))};
}

Results LowerTile(Operation& op) {
  const Dims counts = op.KnownInts(1);
  if (Count(counts) != op[0].rank()) Fail("expected a count for each axis");
  return {Tile(op[0], counts)};
}

Dims SplitSizes(const Operation& op, int64_t size) {
  const int count = op.output_count();
  if (const std::optional<Dims> given = op.IntsAt(1, "split"); given && !given->empty()) {
    return *given;
  }
  if (op.Int("num_outputs", count) != count) Fail("expected num_outputs to be ", count);
  if (op.opset() < 18 && size % count != 0) {
    Fail("expected an axis that divides into ", count, " equal parts, found size ", size);
  }
  Dims sizes;
  for (int64_t left = size; Count(sizes) < count; left -= sizes.back()) {
    sizes.push_back(std::min((size + count - 1) / count, left));
  }
  return sizes;
}

Results LowerSplit(Operation& op) {
  const int axis = CheckAxis(op.Int("axis", 0), op[0].rank());
  const int64_t whole = op[0].shape()[axis];
  const Dims sizes = SplitSizes(op, whole);
  Results parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > whole - start || Count(parts) == op.output_count()) break;
    parts.push_back(SliceAlong(op[0], axis, start, 1, size));
    start += size;
  }
  if (start == whole && parts.size() == sizes.size()) return parts;
  Fail("expected a size for each of ", op.output_count(), " outputs, adding up to ", whole,
       ", found ", ShapeToString(sizes));
}

Results LowerSlice(Operation& op) {
  const std::optional<Dims> starts = op.IntsAt(1, "starts");
  const std::optional<Dims> ends = op.IntsAt(2, "ends");
  if (!starts || !ends) Fail("it lacks its starts or its ends");
  const int count = Count(*starts);
  const Dims axes = CheckAxes(op.IntsAt(3, "axes").value_or(AllAxes(count)), op[0].rank());
  const Dims steps = op.Has(4) ? op.KnownInts(4) : Dims(count, 1);
  if (Count(*ends) != count || Count(axes) != count || Count(steps) != count) {
    Fail("expected as many ends, axes and steps as starts");
  }
  Tensor result = op[0];
  for (int i = 0; i < count; ++i) {
    const auto axis = static_cast<int>(axes[i]);
    const int64_t size = result.shape()[axis];
    // Unlike Python's, a backward slice that starts before the axis takes its first element.
    const language::SliceBounds bounds = {std::max((*starts)[i], -size), (*ends)[i], steps[i]};
    const auto [start, step, taken] = bounds.Resolve(size);
    result = SliceAlong(result, axis, start, step, taken);
  }
  return {result};
}

Results LowerPad(Operation& op) {
  const Tensor& x = op[0];
  const Dims axes = op.Has(3) ? CheckAxes(op.KnownInts(3), x.rank()) : AllAxes(x.rank());
  const Dims pads = op.IntsAt(1, "pads").value_or(Dims());
  if (pads.size() != 2 * axes.size())
    Fail("expected ", 2 * axes.size(), " pads, found ", pads.size());
  const Dims none(x.rank(), 0);
  language::Padding added = {none, none};
  language::Padding taken = added;
  for (int i = 0; i < Count(axes); ++i) {
    const int64_t after = pads[axes.size() + i];
    (pads[i] < 0 ? taken : added).before[axes[i]] = pads[i];
    (after < 0 ? taken : added).after[axes[i]] = after;
  }
  const absl::string_view mode = op.Choice("mode", {"constant", "edge", "reflect", "wrap"});
  if (mode != "constant") {
    using enum language::Border;
    const language::Border border = mode == "edge" ? kEdge : mode == "wrap" ? kWrap : kReflect;
    return {PadFrom(PadOrCrop(x, taken.before, taken.after), added, border)};
  }
  Tensor fill = op.HasAttribute("value") ? op.Number(op.Real("value")) : op.Zero();
  if (op.Has(2) && op[2].element_count() > 0) fill = Reshape(op[2], {});
  return {PadOrCrop(Convert(PadWith(x, added, fill), TypeOf(x)), taken.before, taken.after)};
}

int64_t BlockSize(const Operation& op) {
  const int64_t block = op.Int("blocksize");
  if (op[0].rank() != 4 || block < 1) Fail("expected four axes and a positive blocksize");
  CheckShape({block, block});
  return block;
}

Results LowerDepthToSpace(Operation& op) {
  const int64_t block = BlockSize(op);
  const Shape& shape = op[0].shape();
  const int64_t depth = shape[1] / (block * block);
  const bool blocks_first = op.Choice("mode", {"DCR", "CRD"}) == "DCR";
  const Shape channels = blocks_first ? Shape{block, block, depth} : Shape{depth, block, block};
  const Tensor split = Reshape(op[0], Joined({{shape[0]}, channels, LastSizes(shape, 2)}));
  return {Reshape(Transpose(split, blocks_first ? Dims{0, 3, 4, 1, 5, 2} : Dims{0, 1, 4, 2, 5, 3}),
                  {shape[0], depth, shape[2] * block, shape[3] * block})};
}

Results LowerSpaceToDepth(Operation& op) {
  const int64_t block = BlockSize(op);
  const Shape& shape = op[0].shape();
  const int64_t height = shape[2] / block;
  const int64_t width = shape[3] / block;
  const bool blocks_first = op.Choice("mode", {"DCR", "CRD"}) == "DCR";
  const Tensor split = Reshape(op[0], {shape[0], shape[1], height, block, width, block});
  return {Reshape(Transpose(split, blocks_first ? Dims{0, 3, 5, 1, 2, 4} : Dims{0, 1, 3, 5, 2, 4}),
                  {shape[0], shape[1] * block * block, height, width})};
}

Results LowerTrilu(Operation& op) {
  const Tensor& x = op[0];
  if (x.rank() < 2) Fail("expected at least two axes");
  const Tensor k = op.Has(1) ? Reshape(op[1], {}) : op.Zero();
  const Tensor diagonals = {
      language::DiagonalNumbers(op.graph(), x.shape()[x.rank() - 2], x.shape().back()),
      DType::kInt64};
  const Tensor kept = op.Flag("upper", true) ? Binary(Elementwise::kLessEqual, k, diagonals)
                                             : Binary(Elementwise::kLessEqual, diagonals, k);
  return {Where(kept, x, op.Zero())};
}

constexpr auto kShapeRows = std::to_array<Operator>({
    {"Concat", 4, "x*", "axis",
     [](Operation& op) -> Results { return {language::Concat(op.All(), op.Int("axis"))}; }},
    {"DepthToSpace", 1, "x", "blocksize mode", LowerDepthToSpace},
    {"Expand", 8, "xk", "", LowerExpand},
    {"Flatten", 1, "x", "axis", LowerFlatten},
    {"Pad", 2, "x|kxk", "mode pads value", LowerPad},
    {"Reshape", 5, "xk", "allowzero", LowerReshape},
    {"Slice", 1, "x|kkkk", "starts ends axes", LowerSlice},
    {"SpaceToDepth", 1, "x", "blocksize mode", LowerSpaceToDepth},
    {"Split", 2, "x|k", "axis split num_outputs", LowerSplit},
    {"Squeeze", 1, "x|k", "axes", LowerSqueeze},
    {"Tile", 6, "xk", "", LowerTile},
    {"Transpose", 1, "x", "perm",
     [](Operation& op) -> Results { return {Transpose(op[0], op.Ints("perm"))}; }},
    {"Trilu", 14, "x|x", "upper", LowerTrilu},
    {"Unsqueeze", 1, "x|k", "axes", LowerUnsqueeze},
});

}  // namespace

absl::Span<const Operator> ShapeOperators() { return kShapeRows; }

}  // namespace gradwire::onnx

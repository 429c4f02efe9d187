#include "core/compiler/views.h"

#include <algorithm>
#include <limits>

#include "core/base/math.h"
#include "core/graph/primitives.h"

namespace gradwire {

std::optional<Layout> LayoutOfView(const Node& node, const Shape& shape, const Layout& layout) {
  if (node.op == Op::kReshape) return layout;
  if (node.op == Op::kRestride) {
    return Layout(node.windows[0].starts[0], node.type.shape, node.windows[0].steps);
  }
  const auto axes = layout.SplitBy(shape);
  if (!axes) return std::nullopt;

  int64_t offset = layout.offset();
  Layout::Segments segments;
  for (int axis = 0; axis < Count(shape); ++axis) {
    const int64_t size = node.type.shape[axis];
    const Layout::Segments& source = (*axes)[node.op == Op::kTranspose ? node.axes[axis] : axis];
    const int64_t step = node.op == Op::kSlice ? node.windows[0].steps[axis] : 1;
    if (node.op == Op::kTranspose || (size == shape[axis] && step == 1)) {
      segments.insert(segments.end(), source.begin(), source.end());
    } else if (node.op == Op::kBroadcast) {
      segments.push_back({size, 0});
    } else if (source.size() == 1) {
      offset += node.windows[0].starts[axis] * source[0].stride;
      segments.push_back({size, step * source[0].stride});
    } else {
      return std::nullopt;
    }
  }
  return Layout(offset, segments);
}

Layout LayoutOfWindow(const Window& window, const Shape& sizes, const Shape& shape) {
  Dims strides = RowMajorStrides(shape);
  int64_t offset = 0;
  for (int axis = 0; axis < Count(shape); ++axis) {
    offset += window.starts[axis] * strides[axis];
    strides[axis] *= window.steps[axis];
  }
  return {offset, sizes, strides};
}

std::optional<Matrix> AsMatrix(const Layout& layout, const Shape& shape) {
  const int64_t rows = shape[shape.size() - 2];
  const int64_t columns = shape.back();
  const auto strides = layout.StridesFor({ElementCount(shape) / (rows * columns), rows, columns});
  if (!strides || (*strides)[0] < 0) return std::nullopt;
  Matrix matrix{.offset = layout.offset(), .batch_stride = (*strides)[0]};

  // The stride along an axis of size 1 is free to be whatever suits BLAS.
  const auto leading_stride = [](int64_t outer, int64_t outer_stride, int64_t inner,
                                 int64_t inner_stride) -> std::optional<int64_t> {
    const int64_t leading = outer == 1 ? inner : outer_stride;
    if (inner > 1 && inner_stride != 1) return std::nullopt;
    if (leading < inner || leading > std::numeric_limits<int32_t>::max()) return std::nullopt;
    return leading;
  };
  if (const auto leading = leading_stride(rows, (*strides)[1], columns, (*strides)[2])) {
    matrix.row_stride = *leading;
    matrix.column_stride = 1;
  } else if (const auto other = leading_stride(columns, (*strides)[2], rows, (*strides)[1])) {
    matrix.row_stride = 1;
    matrix.column_stride = *other;
  } else {
    return std::nullopt;
  }
  return matrix;
}

std::optional<StridedMatrix> AsStridedMatrix(const Layout& layout, const Shape& shape) {
  const int64_t rows = shape[shape.size() - 2];
  const int64_t columns = shape.back();
  const auto axes = layout.SplitBy({ElementCount(shape) / (rows * columns), rows, columns});
  if (!axes) return std::nullopt;
  return StridedMatrix{.offset = layout.offset(),
                       .batches = {0, (*axes)[0]},
                       .rows = {0, (*axes)[1]},
                       .columns = {0, (*axes)[2]}};
}

Value Corner(Value x, const Shape& shape) {
  return Slice(x, {Dims(shape.size(), 0), Dims(shape.size(), 1)}, shape);
}

View ViewTable::Of(NodeId id) {
  for (NodeId next = Count(views_); next <= id; ++next) {
    const Node& node = graph_.node(next);
    if (!node.IsView()) {
      views_.push_back({next, Layout::Contiguous(std::max<int64_t>(node.type.element_count(), 1))});
      continue;
    }
    const View& operand = views_[node.operands[0]];
    const auto layout =
        LayoutOfView(node, graph_.node(node.operands[0]).type.shape, operand.layout);
    if (!layout) throw GraphError(absl::InternalError("a view has no strided layout"));
    views_.push_back({operand.base, *layout});
  }
  return views_[id];
}

std::optional<Value> ViewedLike(Value x, Value model, ViewTable& views) {
  if (x.node().op == Op::kFull) return Full(x.graph(), {x.dtype(), model.shape()}, x.node().scalar);
  std::vector<Node> chain;
  for (; model.node().IsView(); model = model.operand(0)) chain.push_back(model.node());
  for (; !chain.empty(); chain.pop_back()) {
    Node& node = chain.back();
    const View view = views.Of(x.id());
    if (node.op == Op::kRestride && !views.IsWhole(view)) return std::nullopt;
    if (!LayoutOfView(node, x.shape(), view.layout)) return std::nullopt;
    node.type.dtype = x.dtype();
    node.operands = {x.id()};
    x = x.graph().Add(std::move(node));
  }
  return x;
}

}  // namespace gradwire

// Chains of views, resolved to layouts over the node beneath them.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "core/compiler/layout.h"
#include "core/compiler/plan.h"
#include "core/graph/graph.h"

namespace gradwire {

struct View {
  NodeId base = -1;  // Not a view itself.
  Layout layout;

  bool operator==(const View&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const View& view) {
    return H::combine(std::move(state), view.base, view.layout);
  }
};

// The layout of the view `node`, given that of its operand of `shape`. Nothing where strides can't
// express it, which never happens if the operand has plain strides.
std::optional<Layout> LayoutOfView(const Node& node, const Shape& shape, const Layout& layout);

// The layout of a box of `sizes` at `window`, in a row-major tensor of `shape`.
Layout LayoutOfWindow(const Window& window, const Shape& sizes, const Shape& shape);

// A matmul operand of `shape` as BLAS would take it, less its buffer; nothing where it can't.
std::optional<Matrix> AsMatrix(const Layout& layout, const Shape& shape);

// The same for a StridedMatmul, which takes nearly any.
std::optional<StridedMatrix> AsStridedMatrix(const Layout& layout, const Shape& shape);

// The part of x at index 0 of each axis that `shape` has shrunk to 1.
Value Corner(Value x, const Shape& shape);

// Follows a growing graph in which each view can be expressed, as Simplify ensures.
class ViewTable {
 public:
  explicit ViewTable(const Graph& graph) : graph_(graph) {}

  // Of a node that isn't empty.
  View Of(NodeId id);
  // Whether `view` reads all of its base, in order.
  bool IsWhole(const View& view) const {
    return view.layout.IsIdentityOver(graph_.node(view.base).type.element_count());
  }

 private:
  const Graph& graph_;
  std::vector<View> views_;
};

// The chain of views that `model` is of its base, taken of x, which has that base's shape. Nothing
// where strides can't express it.
std::optional<Value> ViewedLike(Value x, Value model, ViewTable& views);

}  // namespace gradwire

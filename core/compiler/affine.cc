#include "core/compiler/affine.h"

#include "core/base/math.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

// offset + dot(strides, coordinates)
struct AffineMap {
  int64_t offset = 0;
  Dims strides;
};

std::optional<AffineMap> OfIota(Value x, ViewTable& views) {
  const View view = views.Of(x.id());
  if (x.graph().node(view.base).op != Op::kIota) return std::nullopt;
  const std::optional<Dims> strides = view.layout.StridesFor(x.shape());
  return strides ? std::optional(AffineMap{view.layout.offset(), *strides}) : std::nullopt;
}

std::optional<AffineMap> OfIndex(Value index, ViewTable& views) {
  if (!index.node().Is(Elementwise::kAdd)) return OfIota(index, views);
  std::optional<AffineMap> sum = OfIota(index.operand(0), views);
  const std::optional<AffineMap> other = OfIota(index.operand(1), views);
  if (!sum || !other) return std::nullopt;
  sum->offset += other->offset;
  for (int axis = 0; axis < index.rank(); ++axis) sum->strides[axis] += other->strides[axis];
  return sum;
}

}  // namespace

std::optional<Value> GatherAsView(Value table, Value index, ViewTable& views) {
  const std::optional<AffineMap> rows = OfIndex(index, views);
  if (!rows) return std::nullopt;
  const View view = views.Of(table.id());
  const Dims strides = view.layout.StridesFor(table.shape()).value();
  Window window{.starts = {view.layout.offset() + rows->offset * strides[0]}};
  for (const int64_t step : rows->strides) window.steps.push_back(step * strides[0]);
  window.steps.insert(window.steps.end(), strides.begin() + 1, strides.end());
  Shape shape = index.shape();
  shape.insert(shape.end(), table.shape().begin() + 1, table.shape().end());
  return table.graph().Add({.op = Op::kRestride,
                            .type = {table.dtype(), shape},
                            .operands = {view.base},
                            .windows = {window}});
}

std::optional<Value> ScatterAsProduct(Value base, Value index, Value updates, ViewTable& views) {
  Graph& graph = base.graph();
  const View view = views.Of(updates.id());
  const Value product(&graph, view.base);
  if (product.node().op != Op::kMatmul || product.dtype() != DType::kFloat32 ||
      !views.IsWhole(view)) {
    return std::nullopt;
  }
  const std::optional<Value> places = GatherAsView(Iota(graph, base.shape()), index, views);
  if (!places || !AsStridedMatrix(views.Of(places->id()).layout, product.shape())) {
    return std::nullopt;
  }
  return graph.Add({.op = Op::kAddProduct,
                    .type = base.type(),
                    .operands = {base.id(), product.operand(0).id(), product.operand(1).id(),
                                 Reshape(*places, product.shape()).id()}});
}

}  // namespace gradwire

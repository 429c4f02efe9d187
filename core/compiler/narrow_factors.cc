#include "core/compiler/narrow_factors.h"

namespace gradwire {

std::optional<Value> BeforeWidening(Value x, ViewTable& views) {
  Graph& graph = x.graph();
  const View of_cast = views.Of(x.id());
  const Value cast(&graph, of_cast.base);
  if (x.dtype() != DType::kFloat32 || !cast.node().Is(Elementwise::kCast)) return std::nullopt;
  const DType dtype = cast.operand(0).dtype();
  const View of_source = views.Of(cast.operand(0).id());
  if ((dtype != DType::kFloat16 && dtype != DType::kBFloat16) || !of_source.layout.IsLinear()) {
    return std::nullopt;
  }
  const Layout layout = of_source.layout.After(of_cast.layout);
  const std::optional<Dims> strides = layout.StridesFor(x.shape());
  if (!strides) return std::nullopt;
  return graph.Add({.op = Op::kRestride,
                    .type = {dtype, x.shape()},
                    .operands = {of_source.base},
                    .windows = {{.starts = {layout.offset()}, .steps = *strides}}});
}

Value WideProduct(Value a, Value b) {
  TensorType type = {ComputeType(a.dtype()), a.shape()};
  type.shape.back() = b.shape().back();
  return a.graph().Add({.op = Op::kMatmul, .type = type, .operands = {a.id(), b.id()}});
}

}  // namespace gradwire

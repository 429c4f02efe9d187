#include "core/graph/primitives.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/math.h"

namespace gradwire {
namespace {

void Require(bool holds, absl::string_view primitive, absl::Span<const Value> operands) {
  if (holds) return;
  std::string message = absl::StrCat("the primitive ", primitive, " was misused on");
  for (const Value operand : operands) absl::StrAppend(&message, " ", operand.type().ToString());
  throw GraphError(absl::InternalError(message));
}

Value AddElementwise(Elementwise op, DType result, absl::Span<const Value> operands,
                     int32_t site = 0) {
  const ElementwiseInfo& info = InfoOf(op);
  Require(Count(operands) == info.arity, info.name, operands);
  const DType dtype = operands.back().dtype();
  Require(IsAccepted(info.accepts, dtype), info.name, operands);

  Node node{.op = Op::kElementwise,
            .type = {result, operands[0].shape()},
            .elementwise = op,
            .index = site};
  for (int i = 0; i < info.arity; ++i) {
    const bool is_condition = op == Elementwise::kSelect && i == 0;
    Require(operands[i].dtype() == (is_condition ? DType::kBool : dtype), info.name, operands);
    if (operands[i].shape() == node.type.shape) continue;
    std::optional<Shape> shape = BroadcastShapes(node.type.shape, operands[i].shape());
    Require(shape.has_value(), info.name, operands);
    node.type.shape = std::move(shape).value_or(Shape{});
  }
  for (const Value operand : operands) {
    node.operands.push_back(BroadcastTo(operand, node.type.shape).id());
  }
  return operands[0].graph().Add(std::move(node));
}

// `node` lacks only its operand and dtype. A view of a constant is that constant.
Value AddView(Value x, Node node) {
  node.type.dtype = x.dtype();
  if (x.node().op == Op::kFull) return Full(x.graph(), node.type, x.node().scalar);
  node.operands = {x.id()};
  return x.graph().Add(std::move(node));
}

// Whether a box of `sizes` at `window` lies inside `shape`. Steps over no distance become 1.
bool FitWindow(Window& window, const Shape& sizes, const Shape& shape) {
  const size_t rank = shape.size();
  if (sizes.size() != rank || window.starts.size() != rank || window.steps.size() != rank) {
    return false;
  }
  if (!ValidateShape(sizes).ok()) return false;
  if (ElementCount(sizes) == 0) return true;
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t start = window.starts[axis];
    int64_t& step = window.steps[axis];
    if (start < 0 || start >= shape[axis] || step == 0) return false;
    if (sizes[axis] == 1) {
      step = 1;
    } else if (sizes[axis] - 1 > (step > 0 ? shape[axis] - 1 - start : -start) / step) {
      return false;
    }
  }
  return true;
}

Shape GatheredShape(Value table, Value index) {
  Shape shape = index.shape();
  shape.insert(shape.end(), table.shape().begin() + 1, table.shape().end());
  return shape;
}

bool CanIndex(Value table, Value index) {
  return table.rank() > 0 && index.dtype() == DType::kInt64 &&
         (table.shape()[0] > 0 || index.element_count() == 0);
}

}  // namespace

Value Full(Graph& graph, TensorType type, Scalar value) {
  return graph.Add({.op = Op::kFull, .type = std::move(type), .scalar = value});
}

Value Full(Graph& graph, TensorType type, double value) {
  const Scalar scalar = Scalar::Of(type.dtype, value);
  return Full(graph, std::move(type), scalar);
}

Value FullLike(Value like, double value) { return Full(like.graph(), like.type(), value); }

Value Int64Scalar(Graph& graph, int64_t value) {
  return Full(graph, {DType::kInt64, {}}, Scalar::OfInteger(value));
}

Value Iota(Graph& graph, const Shape& shape) {
  return graph.Add({.op = Op::kIota, .type = {DType::kInt64, shape}});
}

Value Apply(Elementwise op, absl::Span<const Value> operands) {
  return AddElementwise(op, IsComparison(op) ? DType::kBool : operands.back().dtype(), operands);
}

Value Cast(Value x, DType dtype) {
  return x.dtype() == dtype ? x : AddElementwise(Elementwise::kCast, dtype, {x});
}

Value Select(Value condition, Value if_true, Value if_false) {
  return Apply(Elementwise::kSelect, {condition, if_true, if_false});
}

Value CheckIndex(Value index, int64_t size, std::string place) {
  Require(size >= 1, "check_index", {index});
  Graph& graph = index.graph();
  const int32_t site = graph.AddIndexSite({std::move(place), index.shape(), size});
  const Value limit = Full(graph, index.type(), Scalar::OfInteger(size));
  return AddElementwise(Elementwise::kCheckIndex, DType::kInt64,
                        {index, limit, Iota(graph, index.shape())}, site);
}

Value Uniform(Value key, Value counter, DType dtype) {
  Require(IsAccepted(Accepts::kFloats, dtype), "uniform", {key, counter});
  return AddElementwise(Elementwise::kUniform, dtype, {key, counter});
}

Value BroadcastTo(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  Require(BroadcastShapes(x.shape(), shape) == shape, "broadcast", {x});
  if (x.node().op == Op::kFull) return Full(x.graph(), {x.dtype(), shape}, x.node().scalar);
  Shape same_rank = x.shape();
  same_rank.insert(same_rank.begin(), shape.size() - same_rank.size(), 1);
  x = Reshape(x, same_rank);
  return same_rank == shape ? x : AddView(x, {.op = Op::kBroadcast, .type = {.shape = shape}});
}

Value Reshape(Value x, const Shape& shape) {
  if (x.node().op == Op::kReshape) x = x.operand(0);
  if (x.shape() == shape) return x;
  if (absl::Status valid = ValidateShape(shape); !valid.ok()) throw GraphError(valid);
  Require(ElementCount(shape) == x.element_count(), "reshape", {x});
  return AddView(x, {.op = Op::kReshape, .type = {.shape = shape}});
}

Value Transpose(Value x, const Dims& permutation) {
  Dims in_order(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) in_order[axis] = axis;
  if (permutation == in_order) return x;
  Require(
      std::is_permutation(permutation.begin(), permutation.end(), in_order.begin(), in_order.end()),
      "transpose", {x});
  Shape shape;
  for (const int64_t axis : permutation) shape.push_back(x.shape()[axis]);
  return AddView(x, {.op = Op::kTranspose, .type = {.shape = shape}, .axes = permutation});
}

Value Slice(Value x, Window window, const Shape& shape) {
  Require(FitWindow(window, shape, x.shape()), "slice", {x});
  if (shape == x.shape() && window.steps == Dims(shape.size(), 1)) return x;
  return AddView(x, {.op = Op::kSlice, .type = {.shape = shape}, .windows = {std::move(window)}});
}

Value Assemble(const Shape& shape, absl::Span<const Value> pieces, std::vector<Window> windows) {
  Require(!pieces.empty() && pieces.size() == windows.size(), "assemble", pieces);
  Node node{.op = Op::kAssemble, .type = {pieces[0].dtype(), shape}};
  for (size_t i = 0; i < pieces.size(); ++i) {
    Require(pieces[i].dtype() == node.type.dtype &&
                IsAccepted(Accepts::kComputeTypes, node.type.dtype) &&
                FitWindow(windows[i], pieces[i].shape(), shape),
            "assemble", {pieces[i]});
    node.operands.push_back(pieces[i].id());
  }
  node.windows = std::move(windows);
  return pieces[0].graph().Add(std::move(node));
}

Value Reduce(Combiner combiner, Value x, Dims axes) {
  if (axes.empty()) return x;
  std::sort(axes.begin(), axes.end());
  Require(axes.front() >= 0 && axes.back() < x.rank() &&
              std::adjacent_find(axes.begin(), axes.end()) == axes.end() &&
              IsAccepted(InfoOf(ElementwiseOf(combiner)).accepts, x.dtype()),
          "reduce", {x});
  Node node{.op = Op::kReduce, .type = x.type(), .operands = {x.id()}, .combiner = combiner};
  for (const int64_t axis : axes) node.type.shape[axis] = 1;
  node.axes = std::move(axes);
  return x.graph().Add(std::move(node));
}

Value Gather(Value table, Value index) {
  Require(CanIndex(table, index), "gather", {table, index});
  return table.graph().Add({.op = Op::kGather,
                            .type = {table.dtype(), GatheredShape(table, index)},
                            .operands = {table.id(), index.id()}});
}

Value Scatter(Combiner combiner, Value base, Value index, Value updates) {
  Require(CanIndex(base, index) && IsAccepted(Accepts::kNumbers, base.dtype()) &&
              updates.type() == TensorType{base.dtype(), GatheredShape(base, index)} &&
              combiner != Combiner::kProduct,
          "scatter", {base, index, updates});
  return base.graph().Add({.op = Op::kScatter,
                           .type = base.type(),
                           .operands = {base.id(), index.id(), updates.id()},
                           .combiner = combiner});
}

Value Matmul(Value a, Value b) {
  const int rank = a.rank();
  Require(rank >= 2 && b.rank() == rank && a.dtype() == b.dtype() &&
              IsAccepted(Accepts::kFloats, a.dtype()) &&
              std::equal(a.shape().begin(), a.shape().end() - 2, b.shape().begin()) &&
              a.shape()[rank - 1] == b.shape()[rank - 2],
          "matmul", {a, b});
  Node node{.op = Op::kMatmul, .type = a.type(), .operands = {a.id(), b.id()}};
  node.type.shape.back() = b.shape().back();
  return a.graph().Add(std::move(node));
}

Value operator-(Value x) { return Apply(Elementwise::kNegate, x); }
Value operator+(Value a, Value b) { return Apply(Elementwise::kAdd, a, b); }
Value operator-(Value a, Value b) { return Apply(Elementwise::kSubtract, a, b); }
Value operator*(Value a, Value b) { return Apply(Elementwise::kMultiply, a, b); }
Value operator/(Value a, Value b) { return Apply(Elementwise::kDivide, a, b); }
Value operator+(Value a, double b) { return a + FullLike(a, b); }
Value operator-(Value a, double b) { return a - FullLike(a, b); }
Value operator*(Value a, double b) { return a * FullLike(a, b); }
Value operator/(Value a, double b) { return a / FullLike(a, b); }
Value operator+(double a, Value b) { return FullLike(b, a) + b; }
Value operator-(double a, Value b) { return FullLike(b, a) - b; }
Value operator*(double a, Value b) { return FullLike(b, a) * b; }
Value operator/(double a, Value b) { return FullLike(b, a) / b; }

}  // namespace gradwire

#include "core/compiler/simplify.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "core/base/math.h"
#include "core/compiler/fold.h"
#include "core/compiler/pick.h"
#include "core/compiler/views.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

using Values = absl::InlinedVector<Value, 3>;

// A running float32 total of equal terms stops growing after twice as many as this.
constexpr int64_t kLongSum = int64_t{1} << 23;

Value Copy(Value x) { return Apply(Elementwise::kCopy, x); }

class Simplifier {
 public:
  Simplifier(const Graph& source, Graph& graph, absl::Span<const int> written_inputs)
      : source_(source), graph_(graph), written_inputs_(written_inputs), views_(graph) {
    for (const TensorType& type : source.inputs()) inputs_.push_back(graph.AddInput(type));
    for (const IndexSite& site : source.index_sites()) graph.AddIndexSite(site);
  }

  Value Rebuild(const Node& node, Values operands) {
    if (node.type.element_count() == 0) return Full(graph_, node.type, 0.0);
    switch (node.op) {
      case Op::kInput: return inputs_[node.index];
      case Op::kLiteral: return graph_.AddLiteral(source_.literals()[node.index]);
      case Op::kFull:
      case Op::kIota: return graph_.Add(node);
      case Op::kElementwise: return RebuildElementwise(node, std::move(operands));
      case Op::kBroadcast:
      case Op::kReshape:
      case Op::kTranspose:
      case Op::kSlice: return RebuildView(node, operands[0]);
      case Op::kAssemble: return RebuildAssemble(node, operands);
      case Op::kReduce: return RebuildReduce(node, operands[0]);
      case Op::kGather: return RebuildGather(operands[0], operands[1]);
      case Op::kScatter:
        return RebuildScatter(node.combiner, operands[0], operands[1], operands[2]);
      case Op::kMatmul: break;
    }
    return RebuildMatmul(node, operands[0], operands[1]);
  }

 private:
  Value Strided(Value x) { return views_.Of(x.id()).layout.StridesFor(x.shape()) ? x : Copy(x); }

  // Constants and iotas have no memory of their own to point a gather or a library at.
  Value Addressable(Value x) {
    const Op op = graph_.node(views_.Of(x.id()).base).op;
    return op == Op::kFull || op == Op::kIota ? Copy(x) : x;
  }

  // The shape of a strided x, with 1 for each axis along which x is the same.
  Shape VaryingShape(Value x) {
    Shape shape = x.shape();
    const Dims strides = views_.Of(x.id()).layout.StridesFor(shape).value_or(Dims(x.rank(), 1));
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.node().op == Op::kFull || strides[axis] == 0) shape[axis] = 1;
    }
    return shape;
  }

  Value RebuildView(const Node& node, Value x) {
    if (!LayoutOfView(node, x.shape(), views_.Of(x.id()).layout)) x = Copy(x);
    switch (node.op) {
      case Op::kBroadcast: return BroadcastTo(x, node.type.shape);
      case Op::kReshape: return Reshape(x, node.type.shape);
      case Op::kTranspose: return Transpose(x, node.axes);
      default: return Slice(x, node.windows[0], node.type.shape);
    }
  }

  // Undoes a chain of views that comes back to where it began, so that folding sees through it.
  Value Unwrapped(Value x) {
    const View view = views_.Of(x.id());
    const Value base(&graph_, view.base);
    return views_.IsWhole(view) && base.shape() == x.shape() ? base : x;
  }

  Value RebuildElementwise(Node node, Values operands) {
    const Shape shape = node.type.shape;
    Shape& varying = node.type.shape;
    std::fill(varying.begin(), varying.end(), 1);
    for (Value& operand : operands) {
      operand = Strided(operand);
      const Shape own = VaryingShape(operand);
      for (int axis = 0; axis < Count(shape); ++axis) {
        varying[axis] = std::max(varying[axis], own[axis]);
      }
    }
    for (Value& operand : operands) operand = Unwrapped(Corner(operand, varying));
    return BroadcastTo(AddFolded(std::move(node), operands), shape);
  }

  Value RebuildAssemble(const Node& node, const Values& operands) {
    Values pieces;
    std::vector<Window> windows;
    for (int i = 0; i < Count(operands); ++i) {
      if (operands[i].element_count() == 0) continue;
      pieces.push_back(Strided(operands[i]));
      windows.push_back(node.windows[i]);
    }
    if (pieces.empty()) return Full(graph_, node.type, 0.0);
    if (pieces.size() == 1 && pieces[0].type() == node.type) {
      // It fills the result, and a window that does that is its own inverse.
      return Slice(pieces[0], windows[0], node.type.shape);
    }
    return Assemble(node.type.shape, pieces, std::move(windows));
  }

  Value RebuildReduce(const Node& node, Value x) {
    if (x.element_count() == 0) {
      return Full(graph_, node.type, Scalar::Identity(node.combiner, node.type.dtype));
    }
    x = Strided(x);
    if (node.combiner == Combiner::kSum && node.axes.size() == 1) {
      if (const auto sum = SumOfPicked(x, static_cast<int>(node.axes[0]), views_)) return *sum;
    }
    // Equal values needn't be visited one by one, except for a product.
    Shape visited = VaryingShape(x);
    Dims axes;
    int64_t repeats = 1;
    for (const int64_t axis : node.axes) {
      if (node.combiner == Combiner::kProduct) visited[axis] = x.shape()[axis];
      repeats *= x.shape()[axis] / visited[axis];
      if (visited[axis] > 1) axes.push_back(axis);
    }
    Value result = Reduce(node.combiner, Corner(x, visited), axes);
    if (node.combiner == Combiner::kSum && repeats > 1) {
      // An integer count wraps in the product as it would have in the sum.
      const Value count =
          IsFloat(x.dtype())
              ? FullLike(result, static_cast<double>(repeats))
              : Cast(Full(graph_, {DType::kInt64, result.shape()}, Scalar::OfInteger(repeats)),
                     x.dtype());
      result = AddFolded(
          {.op = Op::kElementwise, .type = result.type(), .elementwise = Elementwise::kMultiply},
          {result, count});
    }
    return BroadcastTo(result, node.type.shape);
  }

  Value RebuildGather(Value table, Value index) {
    // Converting only the rows taken spares a converted copy of a whole table.
    const DType dtype = table.dtype();
    if (table.node().Is(Elementwise::kCast)) table = table.operand(0);
    return Cast(Gather(Addressable(Strided(table)), Strided(index)), dtype);
  }

  bool IsWrittenInput(Value x) {
    const Node& base = graph_.node(views_.Of(x.id()).base);
    return base.op == Op::kInput && absl::c_linear_search(written_inputs_, base.index);
  }

  Value RebuildScatter(Combiner combiner, Value base, Value index, Value updates) {
    if (updates.element_count() == 0) return base;
    // A scatter adds one update at a time. Widening a table that is small beside them costs little.
    const bool may_stall = combiner == Combiner::kSum && base.dtype() == DType::kFloat32 &&
                           index.element_count() > std::max(kLongSum, 16 * base.shape()[0]) &&
                           !IsWrittenInput(base);
    const auto wide = [&](Value x) { return may_stall ? Cast(x, DType::kFloat64) : x; };
    const Value table = wide(Strided(base));
    const Value rows = Strided(index);
    return Cast(Scatter(combiner, table, rows, wide(Strided(updates))), base.dtype());
  }

  Value RebuildMatmul(const Node& node, Value a, Value b) {
    if (a.element_count() == 0) return Full(graph_, node.type, 0.0);
    const int64_t batch = ElementCount({a.shape().begin(), a.shape().end() - 2});
    const int64_t largest =
        std::max({batch, a.shape()[a.rank() - 2], a.shape().back(), b.shape().back()});
    if (largest > std::numeric_limits<int32_t>::max()) {
      throw GraphError(absl::ResourceExhaustedError(
          absl::StrCat("a matmul of ", ShapeToString(a.shape()), " by ", ShapeToString(b.shape()),
                       " has a size above the limit of 2^31 - 1")));
    }
    const auto for_blas = [&](Value x) {
      return AsMatrix(views_.Of(x.id()).layout, x.shape()) ? Addressable(x) : Copy(x);
    };
    return Matmul(for_blas(a), for_blas(b));
  }

  const Graph& source_;
  Graph& graph_;
  absl::Span<const int> written_inputs_;
  ViewTable views_;
  std::vector<Value> inputs_;
};

}  // namespace

SimplifiedGraph Simplify(const Graph& graph, absl::Span<const Value> outputs,
                         absl::Span<const int> written_inputs) {
  SimplifiedGraph result{std::make_unique<Graph>(), {}};
  Simplifier simplifier(graph, *result.graph, written_inputs);
  const std::vector<bool> live = LiveNodes(graph, outputs);
  std::vector<Value> rebuilt(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!live[id]) continue;
    Values operands;
    for (const NodeId operand : graph.node(id).operands) operands.push_back(rebuilt[operand]);
    rebuilt[id] = simplifier.Rebuild(graph.node(id), std::move(operands));
  }
  for (const Value output : outputs) result.outputs.push_back(rebuilt[output.id()]);
  return result;
}

}  // namespace gradwire

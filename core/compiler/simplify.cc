#include "core/compiler/simplify.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "core/base/math.h"
#include "core/compiler/affine.h"
#include "core/compiler/axis_order.h"
#include "core/compiler/fold.h"
#include "core/compiler/narrow_factors.h"
#include "core/compiler/pick.h"
#include "core/compiler/small_assembly.h"
#include "core/compiler/views.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

using Values = absl::InlinedVector<Value, 3>;

// A running float32 total of equal terms stops growing after twice as many as this.
constexpr int64_t kLongSum = int64_t{1} << 23;

// A reduction of so few terms from memory, into so many results, is quicker term by term.
constexpr int64_t kMaxUnrolledTerms = 4;
constexpr int64_t kMinUnrolledResults = 4096;

// A factor with no runs in memory is packed an element at a time. One copy is then the lesser evil.
constexpr int64_t kMinCopiedFactor = int64_t{1} << 16;

bool SwapsLastAxes(const Node& node) {
  return node.op == Op::kTranspose && node.axes.back() == Count(node.axes) - 2 &&
         std::is_sorted(node.axes.begin(), node.axes.end() - 1);
}

Value Copy(Value x) { return Apply(Elementwise::kCopy, x); }

// By node. A matmul whose sums have one term each is bound by memory, and so is better fused,
// unless the device can scatter it as it multiplies.
std::vector<bool> FindOuterProducts(const Graph& graph, const std::vector<bool>& live,
                                    const CompileOptions& options) {
  std::vector<bool> is_outer(graph.size());
  std::vector<bool> is_scattered(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (!live[id]) continue;
    const Node& node = graph.node(id);
    if (node.op == Op::kScatter && options.has_strided_matmul)
      is_scattered[node.operands[2]] = true;
    if (node.IsView() && is_scattered[id]) is_scattered[node.operands[0]] = true;
    is_outer[id] = node.op == Op::kMatmul && !is_scattered[id] && node.type.element_count() > 0 &&
                   graph.node(node.operands[0]).type.shape.back() == 1;
  }
  return is_outer;
}

class Simplifier {
 public:
  Simplifier(const Graph& source, Graph& graph, absl::Span<const int> written_inputs,
             const CompileOptions& options)
      : source_(source),
        graph_(graph),
        written_inputs_(written_inputs),
        options_(options),
        views_(graph) {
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
      case Op::kMatmul: return RebuildMatmul(node, operands[0], operands[1]);
      case Op::kRestride:
      case Op::kAddProduct: break;
    }
    throw GraphError(absl::InternalError("a graph was simplified twice"));
  }

  // The transpose of a @ b, as a product that is already in that order. A weight that is stored
  // transposed gets its gradient so.
  Value TransposedProduct(Value product) {
    // Overlapping patches are read in place only as the left factor.
    if (product.node().op != Op::kMatmul || Overlaps(product.operand(0))) return Swapped(product);
    return WideProduct(Swapped(product.operand(1)), Swapped(product.operand(0)));
  }

  Value OuterProduct(const TensorType& type, Values factors) {
    for (Value& factor : factors) factor = BroadcastTo(Strided(factor), type.shape);
    return RebuildElementwise(
        {.op = Op::kElementwise, .type = type, .elementwise = Elementwise::kMultiply}, factors);
  }

  // With its last two axes swapped.
  Value Swapped(Value x) {
    Dims axes(x.rank());
    absl::c_iota(axes, 0);
    std::swap(axes[x.rank() - 2], axes.back());
    return Transpose(HasAxes(x) ? x : Copy(x), axes);
  }

 private:
  Value Strided(Value x) {
    if (views_.Of(x.id()).layout.StridesFor(x.shape())) return x;
    const std::optional<AxisOrder> order = AxisOrder::Of({x}, views_);
    return order ? order->Undo(Copy(order->Apply(x))) : Copy(x);
  }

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
    // A triangular mask is quicker to make again than to read.
    if (IsComparison(node.elementwise) && absl::c_all_of(operands, [&](Value x) {
          return graph_.node(views_.Of(x.id()).base).op == Op::kIota;
        })) {
      varying = shape;
    }
    for (Value& operand : operands) operand = Corner(operand, varying);
    const std::optional<AxisOrder> order = AxisOrder::Of(operands, views_);
    if (order) varying = order->Apply(varying);
    for (Value& operand : operands) operand = Unwrapped(order ? order->Apply(operand) : operand);
    const Value result = AddFolded(std::move(node), operands);
    return BroadcastTo(order ? order->Undo(result) : result, shape);
  }

  Value RebuildAssemble(const Node& node, const Values& operands) {
    Values pieces;
    std::vector<Window> windows;
    for (int i = 0; i < Count(operands); ++i) {
      if (operands[i].element_count() == 0) continue;
      pieces.push_back(HasAxes(operands[i]) ? operands[i] : Copy(operands[i]));
      windows.push_back(node.windows[i]);
    }
    if (pieces.empty()) return Full(graph_, node.type, 0.0);
    if (pieces.size() == 1 && pieces[0].type() == node.type) {
      // It fills the result, and a window that does that is its own inverse.
      return Slice(Strided(pieces[0]), windows[0], node.type.shape);
    }
    if (pieces.size() == 1) AdoptPieces(pieces, windows);
    const Value plain = Assemble(node.type.shape, pieces, windows);
    const auto add = [&](const Node& each, absl::Span<const Value> of) {
      return RebuildElementwise(each, {of.begin(), of.end()});
    };
    if (const auto lazy = FromSmallAssemblies(plain, views_, add)) return *lazy;
    const std::optional<AxisOrder> order = AxisOrder::Of(pieces, views_);
    if (!order) return plain;
    for (Value& piece : pieces) piece = order->Apply(piece);
    for (Window& window : windows)
      window = {order->Apply(window.starts), order->Apply(window.steps)};
    return order->Undo(Assemble(order->Apply(node.type.shape), pieces, std::move(windows)));
  }

  // Where the one piece is an assembly too, as a padded concatenation is, takes that one's pieces.
  void AdoptPieces(Values& pieces, std::vector<Window>& windows) {
    const Node& inner = Unwrapped(pieces[0]).node();
    if (inner.op != Op::kAssemble) return;
    const Window outer = windows[0];
    pieces.clear();
    for (const NodeId piece : inner.operands) pieces.emplace_back(&graph_, piece);
    windows = inner.windows;
    for (Window& window : windows) {
      for (int axis = 0; axis < Count(outer.starts); ++axis) {
        window.starts[axis] = outer.starts[axis] + window.starts[axis] * outer.steps[axis];
        window.steps[axis] *= outer.steps[axis];
      }
    }
  }

  // Of a strided x.
  Value ReduceInOrder(Combiner combiner, Value x, Dims axes) {
    if (const std::optional<AxisOrder> order = AxisOrder::Of({x}, views_)) {
      for (int64_t& axis : axes) axis = order->PlaceOf(axis);
      return order->Undo(ReduceInOrder(combiner, order->Apply(x), axes));
    }
    int64_t terms = 1;
    for (const int64_t axis : axes) terms *= x.shape()[axis];
    const Op base = graph_.node(views_.Of(x.id()).base).op;
    if (terms > kMaxUnrolledTerms || x.element_count() / terms < kMinUnrolledResults ||
        base == Op::kElementwise || base == Op::kGather || combiner == Combiner::kProduct) {
      return Reduce(combiner, x, axes);
    }
    Values parts = {x};
    for (const int64_t axis : axes) {
      for (const Value part : std::exchange(parts, {})) {
        Window window{Dims(x.rank(), 0), Dims(x.rank(), 1)};
        Shape shape = part.shape();
        shape[axis] = 1;
        for (; window.starts[axis] < x.shape()[axis]; ++window.starts[axis]) {
          parts.push_back(Slice(part, window, shape));
        }
      }
    }
    Value total = parts[0];
    for (int i = 1; i < Count(parts); ++i) total = Apply(ElementwiseOf(combiner), total, parts[i]);
    return total;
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
    Value result = ReduceInOrder(node.combiner, Corner(x, visited), axes);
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
    if (const auto view = GatherAsView(Addressable(Strided(table)), index, views_)) return *view;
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
    if (options_.has_strided_matmul && combiner == Combiner::kSum) {
      if (const auto sum = ScatterAsProduct(Strided(base), index, updates, views_)) return *sum;
    }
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
    if (options_.has_narrow_matmul) {
      const std::optional<Value> narrow_a = BeforeWidening(a, views_);
      const std::optional<Value> narrow_b = BeforeWidening(b, views_);
      if (narrow_a && narrow_b && narrow_a->dtype() == narrow_b->dtype()) {
        return WideProduct(AsFactor(*narrow_a), AsFactor(*narrow_b));
      }
    }
    return Matmul(AsFactor(a), AsFactor(b));
  }

  Value AsFactor(Value x) {
    const Layout layout = views_.Of(x.id()).layout;
    if (!options_.has_strided_matmul || x.dtype() != DType::kFloat32) {
      if (AsMatrix(layout, x.shape())) return Addressable(x);
      // A copy that is larger than its source is not worth keeping.
      return Overlaps(x) || layout.distinct_count() < layout.count() ? Copy(x) : SharedCopy(x);
    }
    const std::optional<StridedMatrix> matrix = AsStridedMatrix(layout, x.shape());
    if (!matrix) return Copy(x);
    const auto has_runs = [](const Layout& axis) {
      return axis.segments().empty() || std::abs(axis.segments().back().stride) <= 1;
    };
    if (has_runs(matrix->rows) || has_runs(matrix->columns) ||
        x.element_count() < kMinCopiedFactor || Overlaps(x)) {
      return Addressable(x);
    }
    return SharedCopy(x);
  }

  // Beneath a factor's transposes, so that the backward pass shares it.
  Value SharedCopy(Value x) {
    Value beneath = x;
    bool is_swapped = false;
    for (; SwapsLastAxes(beneath.node()); beneath = beneath.operand(0)) is_swapped = !is_swapped;
    return is_swapped ? Swapped(Copy(beneath)) : Copy(beneath);
  }

  bool Overlaps(Value x) {
    const View view = views_.Of(x.id());
    return view.layout.distinct_count() > graph_.node(view.base).type.element_count();
  }

  // False where a reshape has cut across the steps of its memory.
  bool HasAxes(Value x) { return views_.Of(x.id()).layout.SplitBy(x.shape()).has_value(); }

  const Graph& source_;
  Graph& graph_;
  absl::Span<const int> written_inputs_;
  const CompileOptions& options_;
  ViewTable views_;
  std::vector<Value> inputs_;
};

}  // namespace

SimplifiedGraph Simplify(const Graph& graph, absl::Span<const Value> outputs,
                         absl::Span<const int> written_inputs, const CompileOptions& options) {
  SimplifiedGraph result{std::make_unique<Graph>(), {}};
  Simplifier simplifier(graph, *result.graph, written_inputs, options);
  const std::vector<bool> live = LiveNodes(graph, outputs);
  std::vector<int> uses(graph.size());
  for (const Value output : outputs) ++uses[output.id()];
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!live[id]) continue;
    for (const NodeId operand : graph.node(id).operands) ++uses[operand];
  }
  const std::vector<bool> is_outer = FindOuterProducts(graph, live, options);
  std::vector<Value> rebuilt(graph.size());
  const auto operands_of = [&](NodeId id) {
    Values operands;
    for (const NodeId operand : graph.node(id).operands) operands.push_back(rebuilt[operand]);
    return operands;
  };
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!live[id]) continue;
    const Node& node = graph.node(id);
    const bool swaps_product = SwapsLastAxes(node) && node.type.element_count() > 0 &&
                               graph.node(node.operands[0]).op == Op::kMatmul &&
                               uses[node.operands[0]] == 1;
    if (is_outer[id]) {
      rebuilt[id] = simplifier.OuterProduct(node.type, operands_of(id));
    } else if (swaps_product && is_outer[node.operands[0]]) {
      Values factors = operands_of(node.operands[0]);
      for (Value& factor : factors) factor = simplifier.Swapped(factor);
      rebuilt[id] = simplifier.OuterProduct(node.type, factors);
    } else if (swaps_product) {
      rebuilt[id] = simplifier.TransposedProduct(rebuilt[node.operands[0]]);
    } else {
      rebuilt[id] = simplifier.Rebuild(node, operands_of(id));
    }
  }
  for (const Value output : outputs) result.outputs.push_back(rebuilt[output.id()]);
  return result;
}

}  // namespace gradwire

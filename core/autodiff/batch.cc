#include "core/autodiff/batch.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/algorithm/container.h"
#include "core/autodiff/marks.h"
#include "core/base/math.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

Dims Shifted(Dims axes) {
  for (int64_t& axis : axes) ++axis;
  return axes;
}

Window Batched(const Window& window) {
  return {gradwire::Batched(window.starts, 0), gradwire::Batched(window.steps, 1)};
}

Value MoveAxis(Value x, int from, int to) {
  Dims axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  axes.erase(axes.begin() + from);
  axes.insert(axes.begin() + to, from);
  return Transpose(x, axes);
}

Value MergeFirstAxes(Value x) {
  Shape shape(x.shape().begin() + 1, x.shape().end());
  shape[0] *= x.shape()[0];
  return Reshape(x, shape);
}

class Batcher {
 public:
  Batcher(Replacements replacements, int64_t size)
      : batched_(std::move(replacements)), size_(size) {}

  void Visit(Value y) {
    const auto is_batched = [&](NodeId id) { return batched_.contains(id); };
    if (is_batched(y.id()) || absl::c_none_of(y.node().operands, is_batched)) return;
    const Value result = Rule(y);
    batched_.emplace(y.id(), result);
  }

  Value Of(Value x) const { return Varies(x) ? batched_.at(x.id()) : BroadcastTo(x, ShapeOf(x)); }

 private:
  bool Varies(Value x) const { return batched_.contains(x.id()); }
  Shape ShapeOf(Value x) const { return gradwire::Batched(x.shape(), size_); }

  Value Rule(Value y) const {
    if (const std::optional<Value> passed = Unmarked(y)) return Of(*passed);
    const Node& node = y.node();
    const Value x = y.operand(0);
    switch (node.op) {
      case Op::kBroadcast: return BroadcastTo(Of(x), ShapeOf(y));
      case Op::kReshape: return Reshape(Of(x), ShapeOf(y));
      case Op::kTranspose: return Transpose(Of(x), gradwire::Batched(Shifted(node.axes), 0));
      case Op::kSlice: return Slice(Of(x), Batched(node.windows[0]), ShapeOf(y));
      case Op::kAssemble: return AssembleRule(y);
      case Op::kReduce: return Reduce(node.combiner, Of(x), Shifted(node.axes));
      case Op::kGather: return GatherRule(x, y.operand(1));
      case Op::kScatter: return ScatterRule(y);
      case Op::kMatmul: return MatmulRule(y);
      default: return ElementwiseRule(y);
    }
  }

  Value ElementwiseRule(Value y) const {
    Graph& graph = y.graph();
    Node node = y.node();
    if (node.Is(Elementwise::kCheckIndex)) {
      // A site of its own, whose message says which of the batch it was.
      const IndexSite site = graph.index_sites()[node.index];
      return CheckIndex(Of(y.operand(0)), site.size, site.place);
    }
    node.type.shape = ShapeOf(y);
    for (NodeId& operand : node.operands) operand = Of({&graph, operand}).id();
    return graph.Add(std::move(node));
  }

  Value AssembleRule(Value y) const {
    std::vector<Value> pieces;
    std::vector<Window> windows;
    for (int i = 0; i < Count(y.node().operands); ++i) {
      pieces.push_back(Of(y.operand(i)));
      windows.push_back(Batched(y.node().windows[i]));
    }
    return Assemble(ShapeOf(y), pieces, std::move(windows));
  }

  // The index into all the batch's tables, laid end to end.
  Value IndexIntoAll(Value index, int64_t rows) const {
    Graph& graph = index.graph();
    const Value which = Iota(graph, gradwire::Batched(Shape(index.rank(), 1), size_));
    return Of(index) + which * Full(graph, {DType::kInt64, {}}, Scalar::OfInteger(rows));
  }

  Value GatherRule(Value table, Value index) const {
    if (!Varies(table)) return Gather(table, Of(index));
    return Gather(MergeFirstAxes(Of(table)), IndexIntoAll(index, table.shape()[0]));
  }

  Value ScatterRule(Value y) const {
    const Value all = Scatter(y.node().combiner, MergeFirstAxes(Of(y.operand(0))),
                              IndexIntoAll(y.operand(1), y.shape()[0]), Of(y.operand(2)));
    return Reshape(all, ShapeOf(y));
  }

  // With a matrix that all share, the batch becomes more rows of one product.
  Value MatmulRule(Value y) const {
    const Value a = y.operand(0);
    const Value b = y.operand(1);
    if (y.rank() == 2 && !Varies(b)) return Reshape(Matmul(MergeFirstAxes(Of(a)), b), ShapeOf(y));
    if (y.rank() == 2 && !Varies(a) && b.shape()[1] == 1) {
      const Value rows = Reshape(Of(b), {size_, b.shape()[0]});
      return Reshape(Matmul(rows, MoveAxis(a, 0, 1)), ShapeOf(y));
    }
    // Outer products, as of one example's gradient, then fuse with what reads them.
    if (a.shape().back() == 1) return Of(a) * Of(b);
    return Matmul(Of(a), Of(b));
  }

  Replacements batched_;
  const int64_t size_;
};

}  // namespace

std::vector<Value> Batch(absl::Span<const Value> outputs, Replacements replacements, int64_t size,
                         Lineage* lineage) {
  if (outputs.empty()) return {};
  Graph& graph = outputs[0].graph();
  const std::vector<bool> live = LiveNodes(graph, outputs);
  Batcher batcher(std::move(replacements), size);
  for (NodeId id = 0; id < Count(live); ++id) {
    if (!live[id]) continue;
    const Lineage::Recording recording(lineage, {&graph, id}, Lineage::Pass::kBatch);
    batcher.Visit({&graph, id});
  }
  std::vector<Value> results;
  results.reserve(outputs.size());
  for (const Value output : outputs) results.push_back(batcher.Of(output));
  return results;
}

}  // namespace gradwire

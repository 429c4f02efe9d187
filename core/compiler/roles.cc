#include "core/compiler/roles.h"

#include <algorithm>

namespace gradwire {
namespace {

using Role = NodeFacts::Role;

// The most work worth repeating, in ElementwiseInfo's units: a little under one trip to memory.
constexpr int kMaxRepeatedCost = 32;
// Each such read is a copy, run by run. A stencil has many, all of one buffer.
constexpr int kStridedReadCost = 6;
constexpr int64_t kMinRowLength = 16;
// Larger expressions are cut into several tasks, which fusion may well join again.
constexpr int kMaxLazyNodes = 32;

// A lazy node together with the nodes that would be computed for it.
struct Expression {
  int cost = 0;
  int node_count = 1;
  bool reads_only_memory = true;
  bool reads_are_linear = true;            // So they can be followed through any view.
  absl::InlinedVector<NodeId, 3> streams;  // Up to three of the buffers read at full size.
  Cuts cuts;

  void AddStream(NodeId base) {
    if (streams.size() < 3 && std::find(streams.begin(), streams.end(), base) == streams.end()) {
      streams.push_back(base);
    }
  }
};

void Anchor(NodeFacts& facts) {
  facts.role = Role::kAnchor;
  facts.must_store |= facts.is_shared;  // Its readers never join it.
}

class RoleChooser {
 public:
  RoleChooser(const Graph& graph, const ViewTable& views, const CompileOptions& options,
              std::vector<NodeFacts>& facts)
      : graph_(graph),
        views_(views),
        options_(options),
        facts_(facts),
        expressions_(facts.size()),
        readers_(facts.size()),
        reads_(facts.size()) {
    for (const NodeFacts& reader : facts) {
      for (const View& read : reader.reads) {
        ++readers_[read.base];
        if (!views.IsWhole(read))
          reads_[read.base] += static_cast<double>(read.layout.distinct_count());
      }
    }
  }

  void Visit(NodeId id) {
    const Node& node = graph_.node(id);
    NodeFacts& facts = facts_[id];
    if (node.op == Op::kAssemble || node.op == Op::kScatter || node.op == Op::kAddProduct) {
      // Each read is a loop of its own, and a scatter's kernel can store nothing for others.
      for (int i = 0; i < static_cast<int>(facts.reads.size()); ++i) {
        Expression loop = Over(graph_.node(node.operands[i]).type.shape);
        Absorb(facts.reads[i], loop);
        if (node.op == Op::kScatter && i > 0) AnchorUnlessRepeated(facts.reads[i]);
      }
      return;
    }
    if (node.op == Op::kReduce) {
      Expression loop = Over(graph_.node(node.operands[0]).type.shape);
      Absorb(facts.reads[0], loop);
      return;
    }

    Expression& expression = expressions_[id];
    if (node.op == Op::kGather) expression = Over(node.type.shape);
    for (const View& read : facts.reads) expression.cuts.Add(read.layout);
    for (const View& read : facts.reads) Absorb(read, expression);
    if (facts.role != Role::kLazy) return;
    if (facts.must_store || expression.node_count > kMaxLazyNodes) {
      Anchor(facts);
    } else if (node.op == Op::kElementwise) {
      expression.cost += InfoOf(node.elementwise).cost;
      const bool is_cheap = expression.reads_only_memory && expression.cost <= kMaxRepeatedCost;
      // In a batch, a tensor of one element must not wait for a scalar that larger ones repeat.
      const bool is_batched_scalar = options_.batches_kernels && node.type.element_count() == 1;
      facts.repeat_whole = is_cheap && (IsCheapToRead(expression) || is_batched_scalar);
      const bool is_read_often = reads_[id] > 2 * static_cast<double>(node.type.element_count());
      facts.repeat_viewed =
          is_cheap && (is_batched_scalar || (expression.reads_are_linear &&
                                             (!is_read_often || IsCheapToRead(expression))));
    }
    if (facts.is_shared && !facts.repeat_whole) Anchor(facts);
  }

 private:
  // For a loop that may break at any axis of `shape`.
  static Expression Over(const Shape& shape) {
    Dims strides(shape.size());
    int64_t parity = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] > 1) strides[axis] = parity ^= 1;
    }
    Expression expression;
    expression.cuts.Add(Layout(0, shape, strides));
    return expression;
  }

  // Reading two buffers again moves no more than storing their result and reading that. But it
  // would keep them alive, which only inputs are anyway.
  bool IsCheapToRead(const Expression& expression) const {
    const auto is_input = [&](NodeId id) { return graph_.node(id).op == Op::kInput; };
    const auto& streams = expression.streams;
    return streams.size() <= 1 ||
           (streams.size() == 2 && std::all_of(streams.begin(), streams.end(), is_input));
  }

  void AnchorUnlessRepeated(const View& read) {
    NodeFacts& base = facts_[read.base];
    if (base.role == Role::kLazy && !IsRepeated(base, views_.IsWhole(read))) {
      Anchor(base);
    }
  }

  void Absorb(const View& read, Expression& into) {
    NodeFacts& base = facts_[read.base];
    const Expression& inner = expressions_[read.base];
    const bool is_whole = views_.IsWhole(read);
    // Better one cut here than one in each of its readers, which would all be stored.
    if (base.role == Role::kLazy && readers_[read.base] > 2 &&
        into.node_count + inner.node_count > kMaxLazyNodes) {
      Anchor(base);
    }
    if (base.role == Role::kLazy && !(is_whole ? into.cuts.Add(inner.cuts) : base.repeat_viewed)) {
      Anchor(base);
    }

    const bool is_full_size = read.layout.distinct_count() == read.layout.count();
    into.reads_are_linear &= read.layout.IsLinear() || graph_.node(read.base).op == Op::kFull;
    // It costs little to store a value for each row.
    const bool is_small = read.layout.distinct_count() > 1 &&
                          read.layout.distinct_count() <= read.layout.count() / kMinRowLength;
    if (base.role == Role::kAnchor && !base.is_shared && !is_small) into.reads_only_memory = false;
    if (base.role == Role::kMemory && is_full_size) {
      into.AddStream(read.base);
      if (!read.layout.IsLinear()) into.cost += kStridedReadCost;
    }
    if (base.role != Role::kLazy) return;

    into.cost += inner.cost;
    into.node_count += inner.node_count;
    into.reads_only_memory &= base.repeat_whole || base.repeat_viewed;
    // Two views can undo each other, and the base would then be read whole after all.
    into.reads_are_linear &= inner.reads_are_linear && (is_whole || base.repeat_whole);
    if (!is_full_size) return;
    for (const NodeId stream : inner.streams) into.AddStream(stream);
  }

  const Graph& graph_;
  const ViewTable& views_;
  const CompileOptions& options_;
  std::vector<NodeFacts>& facts_;
  std::vector<Expression> expressions_;
  std::vector<int> readers_;   // By node.
  std::vector<double> reads_;  // By node: how many of its elements are read through views, in all.
};

}  // namespace

void ChooseRoles(const Graph& graph, const ViewTable& views, const std::vector<bool>& live,
                 const CompileOptions& options, std::vector<NodeFacts>& facts) {
  RoleChooser chooser(graph, views, options, facts);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (live[id] && !facts[id].reads.empty()) chooser.Visit(id);
  }
}

}  // namespace gradwire

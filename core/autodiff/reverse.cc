#include "core/autodiff/reverse.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/autodiff/elementwise_rules.h"
#include "core/autodiff/marks.h"
#include "core/autodiff/reduction_rules.h"
#include "core/autodiff/substitute.h"
#include "core/base/math.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

using enum Elementwise;

// One sum of many large products would keep them all. As pieces, each is added when it is made.
constexpr int kMostSummedProducts = 3;
constexpr int64_t kLargeProduct = int64_t{1} << 16;

// What a value's users have sent back so far. Slices and gathers touch little of the value, so
// theirs are kept apart and land in one buffer: n slices then cost their own size, not n wholes.
struct Contributions {
  struct Rows {
    Value index;
    Value updates;
  };

  std::optional<Value> dense;
  int product_count = 0;  // Of large ones.
  std::vector<Value> pieces;
  std::vector<Window> windows;
  std::vector<Rows> rows;
};

Value Total(Contributions parts, Value of) {
  std::optional<Value> total = parts.dense;
  if (!parts.pieces.empty()) {
    if (total) {
      parts.pieces.insert(parts.pieces.begin(), *total);
      parts.windows.insert(parts.windows.begin(), {Dims(of.rank(), 0), Dims(of.rank(), 1)});
    }
    total = Assemble(of.shape(), parts.pieces, std::move(parts.windows));
  }
  Value sum = total ? *total : Full(of.graph(), {ComputeType(of.dtype()), of.shape()}, 0.0);
  for (const auto& [index, updates] : parts.rows) {
    sum = Scatter(Combiner::kSum, sum, index, updates);
  }
  return sum;
}

Value SumOverBroadcastAxes(Value cotangent, const Shape& shape) {
  Dims axes;
  for (int axis = 0; axis < cotangent.rank(); ++axis) {
    if (shape[axis] != cotangent.shape()[axis]) axes.push_back(axis);
  }
  return Reduce(Combiner::kSum, cotangent, axes);
}

Dims Inverse(const Dims& permutation) {
  Dims inverse(permutation.size());
  for (int axis = 0; axis < Count(permutation); ++axis) inverse[permutation[axis]] = axis;
  return inverse;
}

Value SwapLastAxes(Value x) {
  Dims permutation(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) permutation[axis] = axis;
  std::swap(permutation[x.rank() - 2], permutation[x.rank() - 1]);
  return Transpose(x, permutation);
}

Value ReducePartial(Value cotangent, Value y) {
  const Value x = y.operand(0);
  const Dims& axes = y.node().axes;
  if (y.node().combiner == Combiner::kSum) return BroadcastTo(cotangent, x.shape());
  if (y.node().combiner == Combiner::kProduct) {
    return Apply(kChain, cotangent, ProductOfOthers(x, axes));
  }
  const Ties ties = TiesOfReduce(y);
  return OnlyWhere(ties.wins, cotangent / ties.count);
}

Value ScatterPartial(Value cotangent, Value y, bool by_base) {
  const Value index = y.operand(1);
  if (y.node().combiner == Combiner::kSum) return by_base ? cotangent : Gather(cotangent, index);
  const auto [base_wins, update_wins, count] = TiesOfScatter(y);
  const Value share = cotangent / count;
  return by_base ? OnlyWhere(base_wins, share) : OnlyWhere(update_wins, Gather(share, index));
}

// The cotangent of y's operand at `position`, for the primitives that reach all of it.
Value DensePartial(Value cotangent, Value y, int position) {
  const Node& node = y.node();
  const Value x = y.operand(position);
  if (const auto hook = AsHook(y)) {
    return Substitute({hook->result}, {{hook->stand_in.id(), cotangent}})[0];
  }
  switch (node.op) {
    case Op::kBroadcast: return SumOverBroadcastAxes(cotangent, x.shape());
    case Op::kReshape: return Reshape(cotangent, x.shape());
    case Op::kTranspose: return Transpose(cotangent, Inverse(node.axes));
    case Op::kAssemble: return Slice(cotangent, node.windows[position], x.shape());
    case Op::kReduce: return ReducePartial(cotangent, y);
    case Op::kScatter: return ScatterPartial(cotangent, y, position == 0);
    case Op::kMatmul:
      return position == 0 ? Matmul(cotangent, SwapLastAxes(y.operand(1)))
                           : Matmul(SwapLastAxes(y.operand(0)), cotangent);
    default: return Cast(TimesPartial(cotangent, y, position), ComputeType(x.dtype()));
  }
}

void SendBack(Value cotangent, Value y, int position, Contributions& to) {
  const bool is_large_product =
      y.node().op == Op::kMatmul && y.operand(position).element_count() >= kLargeProduct;
  if (is_large_product) ++to.product_count;
  if (y.node().op == Op::kSlice) {
    to.pieces.push_back(cotangent);
    to.windows.push_back(y.node().windows[0]);
  } else if (y.node().op == Op::kGather) {
    to.rows.push_back({y.operand(1), cotangent});
  } else if (is_large_product && to.product_count > kMostSummedProducts) {
    to.pieces.push_back(DensePartial(cotangent, y, position));
    to.windows.push_back({Dims(y.rank(), 0), Dims(y.rank(), 1)});
  } else {
    const Value partial = DensePartial(cotangent, y, position);
    to.dense = to.dense ? *to.dense + partial : partial;
  }
}

// `x`, but not to be had before `after` is. Otherwise the compiler would see that a recomputed
// value equals the first one, and keep that.
Value NotBefore(Value x, Value after) {
  const Window corner = {Dims(after.rank(), 0), Dims(after.rank(), 1)};
  const Value probe = Reshape(Slice(after, corner, Shape(after.rank(), 1)), {});
  return Select(Apply(kEqual, probe, 0), x, x);
}

class Sweep {
 public:
  // Only the nodes from `first` to `output` can lie on a path.
  Sweep(Value output, absl::Span<const Value> by, NodeId first)
      : graph_(output.graph()), first_(first), depends_(output.id() + 1 - first) {
    for (const Value value : by) {
      totals_.try_emplace(value.id());
      if (value.id() <= output.id()) depends_[value.id() - first] = true;
    }
    for (NodeId id = first; id <= output.id(); ++id) {
      for (int position = 0; position < Count(graph_.node(id).operands); ++position) {
        if (LeadsBack(graph_.node(id), position)) depends_[id - first] = true;
      }
    }
  }

  void Run(Value output, Value cotangent, Lineage* lineage) {
    if (depends_.back()) pending_[output.id()].dense = cotangent;
    for (NodeId id = output.id(); id >= first_; --id) {
      auto arrived = pending_.extract(id);
      if (arrived.empty()) continue;
      const Value y(&graph_, id);
      const Lineage::Recording recording(lineage, y, Lineage::Pass::kBackward);
      Visit(y, Total(std::move(arrived.mapped()), y));
    }
  }

  std::optional<Value> TotalOf(Value by) const { return totals_.at(by.id()); }

 private:
  bool LeadsBack(const Node& node, int position) const {
    const NodeId operand = node.operands[position];
    return operand >= first_ && depends_[operand - first_] && CarriesDerivatives(node, position);
  }

  Value ValueOf(NodeId id) const {
    const auto found = recomputed_.find(id);
    return found == recomputed_.end() ? Value(&graph_, id) : found->second;
  }

  void Visit(Value y, Value total) {
    if (const auto wanted = totals_.find(y.id()); wanted != totals_.end()) wanted->second = total;
    const auto checkpoint = Checkpoint::EndingAt(y);
    if (checkpoint && total.element_count() > 0 && entered_.insert(checkpoint->start()).second) {
      // Nothing has to wait for a constant.
      Recompute(*checkpoint, y.id(), Varies(total) ? total : y);
    }
    // A copy's slope needs no values, and a recomputed one is no copy any more.
    const Value primal = y.node().Is(kCopy) ? y : ValueOf(y.id());
    for (int position = 0; position < Count(y.node().operands); ++position) {
      if (!LeadsBack(y.node(), position)) continue;
      SendBack(total, primal, position, pending_[y.node().operands[position]]);
    }
  }

  // Whether it depends on an input.
  bool Varies(Value x) {
    for (NodeId id = Count(varies_); id <= x.id(); ++id) {
      const Node& node = graph_.node(id);
      varies_.push_back(node.op == Op::kInput ||
                        absl::c_any_of(node.operands, [&](NodeId each) { return varies_[each]; }));
    }
    return varies_[x.id()];
  }

  void Recompute(const Checkpoint& checkpoint, NodeId exit, Value after) {
    absl::flat_hash_set<NodeId> inside;
    const auto is_inside = [&](NodeId id) { return inside.contains(id); };
    for (NodeId id = checkpoint.start(); id < exit; ++id) {
      const Node& node = graph_.node(id);
      const bool is_entry = checkpoint.IsEntry(node);
      if (!is_entry && absl::c_none_of(node.operands, is_inside)) continue;
      const Value again = is_entry
                              ? NotBefore(ValueOf(id), after)
                              : WithOperands({&graph_, id}, [&](NodeId x) { return ValueOf(x); });
      recomputed_.insert_or_assign(id, again);
      inside.insert(id);
    }
  }

  Graph& graph_;
  const NodeId first_;
  std::vector<bool> depends_;  // From `first_` on: whether a node changes smoothly with `by`.
  std::vector<bool> varies_;   // As far as it has been asked.
  absl::flat_hash_map<NodeId, Contributions> pending_;
  absl::flat_hash_map<NodeId, std::optional<Value>> totals_;  // Of `by`.
  absl::flat_hash_set<NodeId> entered_;                       // Checkpoints, by their starts.
  Replacements recomputed_;
};

}  // namespace

std::vector<std::optional<Value>> Gradients(Value output, Value cotangent,
                                            absl::Span<const Value> by, Lineage* lineage) {
  NodeId first = output.id();
  for (const Value value : by) first = std::min(first, value.id());
  Sweep sweep(output, by, first);
  sweep.Run(output, cotangent, lineage);

  std::vector<std::optional<Value>> gradients;
  gradients.reserve(by.size());
  for (const Value value : by) gradients.push_back(sweep.TotalOf(value));
  return gradients;
}

}  // namespace gradwire

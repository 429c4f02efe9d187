#include "core/autodiff/blame.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "core/autodiff/marks.h"
#include "core/base/math.h"
#include "core/graph/primitives.h"

// Each float node gets a shadow of its shape, with a code for each element: 0 for a finite one, and
// otherwise nan * kNanUnit + infinity. Those two count down with the node's id, and are 0 for none.
// So the largest of several codes is the one to pass on.

namespace gradwire {
namespace {

using enum Elementwise;

constexpr int64_t kNanUnit = int64_t{1} << 32;

Value Code(Graph& graph, int64_t code, Shape shape = {}) {
  return Full(graph, {DType::kInt64, std::move(shape)}, Scalar::OfInteger(code));
}

Value IsNan(Value x) {
  const Value wide = Cast(x, ComputeType(x.dtype()));
  return Apply(kNotEqual, wide, wide);
}

Value IsFinite(Value x) {
  return Apply(kLess, Apply(kAbs, Cast(x, ComputeType(x.dtype()))), INFINITY);
}

Value Largest(Value x) {
  Dims axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return Reshape(Reduce(Combiner::kMax, x, axes), {});
}

class Shadows {
 public:
  explicit Shadows(Graph& graph) : graph_(graph), shadows_(graph.size()) {}

  void Visit(Value y) {
    const Node& node = y.node();
    const bool is_finite = !IsFloat(y.dtype()) || y.element_count() == 0 ||
                           (node.op == Op::kFull && std::isfinite(node.scalar.real()));
    if (is_finite) return;
    const bool only_moves = node.IsView() || node.op == Op::kGather || node.Is(kSelect) ||
                            node.Is(kCopy) || node.Is(kStopGradient);
    shadows_[y.id()] = only_moves ? Inherited(y) : WithOwnBlame(y, Inherited(y));
  }

  Value Of(Value x) const { return shadows_[x.id()].value_or(Code(graph_, 0, x.shape())); }

 private:
  Value WithOwnBlame(Value y, Value inherited) const {
    const int64_t own = Graph::kMaxNodes - y.id();
    const Value none = Code(graph_, 0);
    const Value as_nan = Select(Apply(kLess, inherited, Code(graph_, kNanUnit)),
                                inherited + Code(graph_, own * kNanUnit), inherited);
    const Value as_infinity = Select(Apply(kEqual, inherited, none), Code(graph_, own), inherited);
    return Select(IsFinite(y), none, Select(IsNan(y), as_nan, as_infinity));
  }

  // For each element of `y`, the largest code among those that it was computed from.
  Value Inherited(Value y) const {
    const Node& node = y.node();
    if (node.operands.empty()) return Code(graph_, 0, y.shape());
    if (const std::optional<Value> passed = Unmarked(y)) return Of(*passed);
    const Value x = y.operand(0);
    switch (node.op) {
      case Op::kBroadcast: return BroadcastTo(Of(x), y.shape());
      case Op::kReshape: return Reshape(Of(x), y.shape());
      case Op::kTranspose: return Transpose(Of(x), node.axes);
      case Op::kSlice: return Slice(Of(x), node.windows[0], y.shape());
      case Op::kAssemble: return ThroughAssemble(y);
      case Op::kReduce: return LargestAlong(Reaching(x, y), node.axes);
      case Op::kGather: return Gather(Of(x), y.operand(1));
      case Op::kScatter: return Scatter(Combiner::kMax, Of(x), y.operand(1), Of(y.operand(2)));
      case Op::kMatmul:
        return Apply(kMaximum, LargestAlong(Of(x), {y.rank() - 1}),
                     LargestAlong(Of(y.operand(1)), {y.rank() - 2}));
      default: return ThroughElementwise(y);
    }
  }

  Value ThroughElementwise(Value y) const {
    if (y.node().Is(kSelect)) return Select(y.operand(0), Of(y.operand(1)), Of(y.operand(2)));
    Value codes = Reaching(y.operand(0), y);
    for (int i = 1; i < Count(y.node().operands); ++i) {
      codes = Apply(kMaximum, codes, Reaching(y.operand(i), y));
    }
    return codes;
  }

  // The codes of an operand, less those that lose in a maximum or a minimum, as a mask's do.
  Value Reaching(Value x, Value y) const {
    const Node& node = y.node();
    const Elementwise op = node.op == Op::kReduce ? ElementwiseOf(node.combiner) : node.elementwise;
    if (op != kMaximum && op != kMinimum) return Of(x);
    return Select(Apply(kOr, Apply(kEqual, x, y), IsNan(x)), Of(x), Code(graph_, 0));
  }

  Value LargestAlong(Value codes, Dims axes) const {
    // Along an empty axis the result would be the lowest int64.
    return Apply(kMaximum, Reduce(Combiner::kMax, codes, std::move(axes)), Code(graph_, 0));
  }

  // Pieces may overlap, and codes must not be added, so they are laid end to end and scattered.
  Value ThroughAssemble(Value y) const {
    const Value positions = Iota(graph_, y.shape());
    std::vector<Value> codes;
    std::vector<Value> places;
    std::vector<Window> windows;
    int64_t size = 0;
    for (int i = 0; i < Count(y.node().operands); ++i) {
      const Value piece = y.operand(i);
      const Shape flat = {piece.element_count()};
      codes.push_back(Reshape(Of(piece), flat));
      places.push_back(Reshape(Slice(positions, y.node().windows[i], piece.shape()), flat));
      windows.push_back({.starts = {size}, .steps = {1}});
      size += piece.element_count();
    }
    const Value all = Scatter(Combiner::kMax, Code(graph_, 0, {y.element_count()}),
                              Assemble({size}, places, windows), Assemble({size}, codes, windows));
    return Reshape(all, y.shape());
  }

  Graph& graph_;
  std::vector<std::optional<Value>> shadows_;  // Nothing for a node that is surely finite.
};

std::optional<NodeId> NodeOf(int64_t part) {
  if (part <= 0) return std::nullopt;
  return static_cast<NodeId>(Graph::kMaxNodes - part);
}

}  // namespace

Value AnyNonFinite(Graph& graph, absl::Span<const Value> values) {
  Value any = Full(graph, {DType::kBool, {}}, 0.0);
  for (const Value value : values) any = Apply(kOr, any, Largest(Apply(kNot, IsFinite(value))));
  return any;
}

Blame Blame::Decode(int64_t code) {
  return {.infinity = NodeOf(code % kNanUnit), .nan = NodeOf(code / kNanUnit)};
}

std::vector<Value> BlameCodes(absl::Span<const Value> values) {
  if (values.empty()) return {};
  Graph& graph = values[0].graph();
  const std::vector<bool> live = LiveNodes(graph, values);
  Shadows shadows(graph);
  for (NodeId id = 0; id < Count(live); ++id) {
    if (live[id]) shadows.Visit({&graph, id});
  }
  std::vector<Value> codes;
  codes.reserve(values.size());
  for (const Value value : values) codes.push_back(Largest(shadows.Of(value)));
  return codes;
}

}  // namespace gradwire

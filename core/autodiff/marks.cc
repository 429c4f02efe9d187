#include "core/autodiff/marks.h"

#include "core/graph/primitives.h"

// The tags are node ids, which are never 0 here:
//   a copy        its own id, or that of its checkpoint's first entry; negated for an exit
//   a stand-in    its own id, on a stop_gradient
//   a hook        its stand-in's id, on select(true, x, the rule's result)
// An IEEE product's is 1.

namespace gradwire {
namespace {

using enum Elementwise;

Value Tagged(Elementwise op, Value x, NodeId tag) {
  return x.graph().Add({.op = Op::kElementwise,
                        .type = x.type(),
                        .operands = {x.id()},
                        .elementwise = op,
                        .index = tag});
}

bool IsHook(const Node& node) { return node.Is(kSelect) && node.index != 0; }

}  // namespace

Value Distinct(Value x) { return Tagged(kCopy, x, x.graph().size()); }

bool IsDistinct(Value x) {
  const Value stored = x.node().Is(kCast) ? x.operand(0) : x;
  const bool is_input = stored.node().op == Op::kInput && ComputeType(stored.dtype()) == x.dtype();
  return is_input || (x.node().Is(kCopy) && x.node().index != 0);
}

Value Hook(Value x, absl::FunctionRef<Value(Value)> rule) {
  const Value stand_in = Tagged(kStopGradient, x, x.graph().size());
  const Value result = rule(stand_in);
  Node hook = Select(Full(x.graph(), {DType::kBool, {}}, 1.0), x, result).node();
  hook.index = stand_in.id();
  return x.graph().Add(std::move(hook));
}

Value IeeeProduct(Value a, Value b) {
  Node product = (a * b).node();
  product.index = 1;
  return a.graph().Add(std::move(product));
}

bool IsIeeeProduct(const Node& node) { return node.Is(kMultiply) && node.index != 0; }

std::optional<HookParts> AsHook(Value y) {
  if (!IsHook(y.node())) return std::nullopt;
  return HookParts{Value(&y.graph(), y.node().index), y.operand(2)};
}

std::optional<Checkpoint> Checkpoint::EndingAt(Value y) {
  if (!y.node().Is(kCopy) || y.node().index >= 0) return std::nullopt;
  return Checkpoint(-y.node().index);
}

Value Checkpoint::Enter(Value x) const { return Tagged(kCopy, x, start_); }
Value Checkpoint::Exit(Value y) const { return Tagged(kCopy, y, -start_); }
bool Checkpoint::IsEntry(const Node& node) const { return node.Is(kCopy) && node.index == start_; }

bool CarriesDerivatives(const Node& node, int position) {
  return IsFloat(node.type.dtype) && !node.Is(kStopGradient) && (!IsHook(node) || position == 1);
}

std::optional<Value> Unmarked(Value y) {
  if (IsHook(y.node())) return y.operand(1);
  return y.node().Is(kCopy) ? std::optional(y.operand(0)) : std::nullopt;
}

}  // namespace gradwire

// Nodes that steer derivatives. Each is a primitive that just passes its operand on, with a tag in
// `index`. So the compiler folds it away, and passes that don't care need not know of it.
#pragma once

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "core/graph/graph.h"

namespace gradwire {

// `x`, as a node that nothing else is equal to, so that a gradient by it counts only its own uses.
Value Distinct(Value x);
bool IsDistinct(Value x);

// The float `x`, whose cotangent goes through `rule`. That is called once, on a stand-in.
Value Hook(Value x, absl::FunctionRef<Value(Value cotangent)> rule);

// a * b, whose derivatives are plain products too, as a matmul's are: a zero cotangent does not
// shield an infinite factor. The operands broadcast. This one mark is more than a copy.
Value IeeeProduct(Value a, Value b);
bool IsIeeeProduct(const Node& node);

struct HookParts {
  Value stand_in;
  Value result;  // Of the rule.
};
std::optional<HookParts> AsHook(Value y);

// A stretch of the tape that the reverse sweep computes again, so that its values need not be kept.
// It is what depends on the entries, up to the exits.
class Checkpoint {
 public:
  explicit Checkpoint(const Graph& graph) : start_(graph.size()) {}
  // The one that `y` is an exit of, if any.
  static std::optional<Checkpoint> EndingAt(Value y);

  // All the entries come before any other node is added.
  Value Enter(Value x) const;
  Value Exit(Value y) const;

  NodeId start() const { return start_; }
  bool IsEntry(const Node& node) const;

 private:
  explicit Checkpoint(NodeId start) : start_(start) {}

  NodeId start_;
};

// Whether the operand at `position` passes derivatives to and from `node`.
bool CarriesDerivatives(const Node& node, int position);
// The operand that a mark passes on. Nothing for any other node.
std::optional<Value> Unmarked(Value y);

}  // namespace gradwire

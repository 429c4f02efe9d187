#include "core/graph/graph.h"

#include <algorithm>
#include <array>
#include <bit>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/job.h"
#include "core/base/math.h"

namespace gradwire {
namespace {

std::string Describe(const Node& node) {
  static constexpr std::array kNames = {
      "input", "literal",  "full",   "iota",   "",        "broadcast", "reshape",  "transpose",
      "slice", "assemble", "reduce", "gather", "scatter", "matmul",    "restride", "add_product"};
  std::string text = kNames[static_cast<int>(node.op)];
  if (node.op == Op::kElementwise) absl::StrAppend(&text, InfoOf(node.elementwise).name);
  if (node.op == Op::kInput || node.op == Op::kLiteral) absl::StrAppend(&text, " ", node.index);
  if (node.op == Op::kFull) absl::StrAppend(&text, " ", node.scalar.ToDouble(node.type.dtype));
  if (node.op == Op::kReduce || node.op == Op::kScatter) {
    absl::StrAppend(&text, " ", InfoOf(ElementwiseOf(node.combiner)).name);
  }
  for (const NodeId operand : node.operands) absl::StrAppend(&text, " %", operand);
  if (!node.axes.empty()) absl::StrAppend(&text, " axes ", ShapeToString(node.axes));
  for (const Window& window : node.windows) {
    absl::StrAppend(&text, " from ", ShapeToString(window.starts), " by ",
                    ShapeToString(window.steps));
  }
  return text;
}

// The coordinates of a row-major position, such as "[2, 0]".
std::string Coordinates(int64_t position, const Shape& shape) {
  Dims coordinates(shape.size());
  for (int axis = Count(shape) - 1; axis >= 0; --axis) {
    coordinates[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return absl::StrCat("[", absl::StrJoin(coordinates, ", "), "]");
}

}  // namespace

// One multiplication for each number: hashing whole containers costs several times as much.
size_t Graph::NodeHash::operator()(const Node* node) const {
  size_t hash = absl::HashOf(node->op, node->type.dtype, node->elementwise, node->combiner,
                             node->index, node->scalar.integer());
  const auto mix = [&](const auto& numbers) {
    constexpr size_t kGoldenRatio = 0x9E3779B97F4A7C15;
    for (const size_t number : numbers) hash = std::rotl(hash ^ number, 29) * kGoldenRatio;
  };
  mix(node->operands);
  mix(node->type.shape);
  mix(node->axes);
  for (const Window& window : node->windows) {
    mix(window.starts);
    mix(window.steps);
  }
  return absl::HashOf(hash);
}

// Most nodes come right after their latest operand. They are found there, and stay out of the hash
// table, whose cache misses would otherwise be most of the cost of a long graph.
Value Graph::Add(Node node) {
  constexpr int64_t kWindowWork = 3;
  constexpr int64_t kInsertionWork = 3;
  constexpr int kNodesBetweenChecks = 1024;
  work_ += 1 + kWindowWork * std::ssize(node.windows);
  const NodeId id = size();
  const NodeId after_operands =
      node.operands.empty() ? 0 : *std::max_element(node.operands.begin(), node.operands.end()) + 1;
  if (after_operands < id) {
    if (nodes_[after_operands] == node) return {this, after_operands};
    if (const auto found = interned_.find(&node); found != interned_.end()) {
      return {this, found->second};
    }
  }
  if (absl::Status valid = ValidateShape(node.type.shape); !valid.ok()) throw GraphError(valid);
  if (id >= kMaxNodes) {
    throw GraphError(absl::ResourceExhaustedError(absl::StrCat(
        "the graph, with its derivatives, has more than the limit of ", kMaxNodes, " operations")));
  }
  if (id % kNodesBetweenChecks == 0) {
    if (absl::Status wanted = JobScope::CheckWanted(); !wanted.ok()) throw GraphError(wanted);
  }
  const Node& added = nodes_.emplace_back(std::move(node));
  if (after_operands < id) {
    // Growing visits every node in the table again, so it is done in long strides.
    if (2 * interned_.size() > interned_.capacity()) interned_.reserve(6 * interned_.size());
    interned_.emplace(&added, id);
    work_ += kInsertionWork;
  }
  return {this, id};
}

Value Graph::AddInput(TensorType type) {
  const Value input = Add({.op = Op::kInput, .type = type, .index = Count(inputs_)});
  inputs_.push_back(std::move(type));
  return input;
}

Value Graph::AddLiteral(HostTensor tensor) {
  const Value literal = Add({.op = Op::kLiteral, .type = tensor.type, .index = Count(literals_)});
  literals_.push_back(std::move(tensor));
  return literal;
}

int32_t Graph::AddIndexSite(IndexSite site) {
  index_sites_.push_back(std::move(site));
  return Count(index_sites_) - 1;
}

std::string Graph::ToString() const {
  std::string text;
  for (NodeId id = 0; id < size(); ++id) {
    absl::StrAppend(&text, "%", id, ": ", node(id).type.ToString(), " = ", Describe(node(id)),
                    "\n");
  }
  return text;
}

std::vector<bool> LiveNodes(const Graph& graph, absl::Span<const Value> outputs) {
  std::vector<bool> live(graph.size());
  for (const Value output : outputs) live[output.id()] = true;
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (!live[id]) continue;
    for (const NodeId operand : graph.node(id).operands) live[operand] = true;
  }
  return live;
}

absl::Status IndexFaultError(const IndexFault& fault, absl::Span<const IndexSite> sites) {
  const IndexSite& site = sites[fault.site];
  std::string message =
      absl::StrCat("index ", fault.index, " is out of range for an axis of size ", site.size);
  if (!site.index_shape.empty()) {
    absl::StrAppend(&message, "; it is element ", Coordinates(fault.position, site.index_shape),
                    " of the index");
  }
  return absl::InvalidArgumentError(absl::StrCat(message, " at ", site.place));
}

}  // namespace gradwire

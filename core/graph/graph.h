// The tape: primitives in topological order. core/graph/primitives.h adds to it.
#pragma once

#include <cstdint>
#include <deque>
#include <exception>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "core/graph/elementwise.h"
#include "core/graph/scalar.h"
#include "core/tensor/host_tensor.h"
#include "core/tensor/shape.h"

namespace gradwire {

// Thrown while nodes are being added, so that composites and derivative rules read as plain
// expressions. It never leaves the core: each entry point turns it into a status with CatchErrors.
class GraphError : public std::exception {
 public:
  explicit GraphError(absl::Status status) : status_(std::move(status)) {}
  const absl::Status& status() const { return status_; }
  const char* what() const noexcept override { return "GraphError"; }

 private:
  absl::Status status_;
};

// `function` returns a Status or a StatusOr.
template <typename Function>
auto CatchErrors(const Function& function) -> decltype(function()) {
  try {
    return function();
  } catch (const GraphError& error) {
    return error.status();
  }
}

// See core/graph/primitives.h for what each means.
enum class Op : uint8_t {
  kInput,
  kLiteral,
  kFull,
  kIota,
  kElementwise,
  kBroadcast,
  kReshape,
  kTranspose,
  kSlice,
  kAssemble,
  kReduce,
  kGather,
  kScatter,
  kMatmul,
  // Only the compiler makes these, so no other pass has a rule for them: see compiler/affine.h.
  kRestride,
  kAddProduct,
};

using NodeId = int32_t;

// A strided box inside a tensor. Its sizes are those of the slice or the piece that it belongs to.
struct Window {
  Dims starts;
  Dims steps;  // Never 0; may be negative.

  bool operator==(const Window&) const = default;
};

struct Node {
  Op op = Op::kInput;
  TensorType type;
  absl::InlinedVector<NodeId, 3> operands;

  Elementwise elementwise = Elementwise::kCopy;  // kElementwise
  Combiner combiner = Combiner::kSum;            // kReduce, kScatter
  int32_t index = 0;            // kInput: which input; kLiteral: which literal; kCheckIndex: site
  Scalar scalar;                // kFull
  Dims axes;                    // kReduce: the axes, ascending; kTranspose: the permutation
  std::vector<Window> windows;  // kSlice, kRestride: one; kAssemble: one for each operand

  bool Is(Elementwise which) const { return op == Op::kElementwise && elementwise == which; }
  bool IsView() const { return (op >= Op::kBroadcast && op <= Op::kSlice) || op == Op::kRestride; }
  bool operator==(const Node&) const = default;
};

// Where an index is used, for the message when it turns out to be out of range.
struct IndexSite {
  std::string place;  // Such as "line 3, column 9, axis 1".
  Shape index_shape;
  int64_t size = 0;
};

class Graph;

// A node of a graph, which must outlive it. Cheap to copy.
class Value {
 public:
  Value() = default;
  Value(Graph* graph, NodeId id) : graph_(graph), id_(id) {}

  Graph& graph() const { return *graph_; }
  NodeId id() const { return id_; }
  // These references stay valid as the graph grows.
  const Node& node() const;
  const TensorType& type() const { return node().type; }
  const Shape& shape() const { return type().shape; }
  DType dtype() const { return type().dtype; }
  int rank() const { return static_cast<int>(shape().size()); }
  int64_t element_count() const { return type().element_count(); }
  Value operand(int position) const { return {graph_, node().operands[position]}; }

 private:
  Graph* graph_ = nullptr;
  NodeId id_ = -1;
};

// Operands come before their users, so every pass is a loop. Not thread-safe.
class Graph {
 public:
  // Past this, adding a node throws RESOURCE_EXHAUSTED. Derivatives count.
  static constexpr int kMaxNodes = 4'000'000;

  Graph() = default;
  Graph(const Graph&) = delete;  // Values point at it.
  Graph& operator=(const Graph&) = delete;

  // Returns an equal node where there is one already. Throws for an invalid shape, and once the
  // thread's job is no longer wanted.
  Value Add(Node node);
  // The next input. Inputs are numbered in the order in which they are added.
  Value AddInput(TensorType type);
  Value AddLiteral(HostTensor tensor);
  int32_t AddIndexSite(IndexSite site);

  int size() const { return static_cast<int>(nodes_.size()); }
  // The work that Add has done, for new nodes or not, in units of about one plain call.
  int64_t work() const { return work_; }
  const Node& node(NodeId id) const { return nodes_[id]; }
  const std::vector<TensorType>& inputs() const { return inputs_; }
  const std::vector<HostTensor>& literals() const { return literals_; }
  const std::vector<IndexSite>& index_sites() const { return index_sites_; }

  // One line for each node.
  std::string ToString() const;

 private:
  struct NodeHash {
    size_t operator()(const Node* node) const;
  };
  struct NodeEqual {
    bool operator()(const Node* a, const Node* b) const { return *a == *b; }
  };

  std::deque<Node> nodes_;
  absl::flat_hash_map<const Node*, NodeId, NodeHash, NodeEqual> interned_;
  std::vector<TensorType> inputs_;
  std::vector<HostTensor> literals_;
  std::vector<IndexSite> index_sites_;
  int64_t work_ = 0;
};

inline const Node& Value::node() const { return graph_->node(id_); }

// Marks the nodes that `outputs` depend on, themselves included.
std::vector<bool> LiveNodes(const Graph& graph, absl::Span<const Value> outputs);

// An index that kCheckIndex found out of range while a graph ran.
struct IndexFault {
  int32_t site = 0;
  int64_t index = 0;
  int64_t position = 0;  // Row-major, in the index tensor.
};

// INVALID_ARGUMENT with the index's value and place, in the same words on every device.
absl::Status IndexFaultError(const IndexFault& fault, absl::Span<const IndexSite> sites);

}  // namespace gradwire

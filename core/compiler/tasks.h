// A simplified graph, restated as the work that kernels and library calls must do.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "core/compiler/compile.h"
#include "core/compiler/views.h"

namespace gradwire {

// What fusion knows of a node that isn't a view.
struct NodeFacts {
  enum class Role : uint8_t {
    kGenerated,  // A constant or an iota: made afresh wherever it is needed.
    kMemory,     // Read from memory, once the tasks that write it are done.
    kLazy,       // Elementwise or a gather, computed by the first task that needs it.
    kAnchor,     // Computed by a task of its own.
  };

  Role role = Role::kMemory;
  // A lazy node that is cheaper to compute again than to store: when read whole, and when read
  // through a view.
  bool repeat_whole = false;
  bool repeat_viewed = false;
  bool must_store = false;  // Something takes its address.
  bool is_shared = false;   // A scalar that no reader joins: each repeats it, or reads it stored.
  NodeId storage = -1;      // The node whose buffer it uses: itself, unless updated in place.
  int output = -1;          // The output that its buffer is.
  // The values that each element is computed from, over the node's own positions; for a reduction,
  // over its operand's. A gather's table isn't one of them.
  absl::InlinedVector<View, 3> reads;
};

// One loop over `count` positions, or a matmul.
struct Task {
  enum class Kind : uint8_t {
    kCompute,    // An elementwise anchor or a gather.
    kRowReduce,  // An anchor too: its kernel can go on to use it.
    kSink,       // Sends reads[0] to memory, or zeros without it. A scatter's index is reads[1].
    kMatmul,
  };

  Kind kind = Kind::kCompute;
  NodeId node = -1;  // What it computes or writes; -1 for a sink that copies to `output`.
  int output = -1;
  int64_t count = 1;
  absl::InlinedVector<View, 3> reads;
  // Maps each position to its row, where the task decides which positions form rows.
  std::optional<Layout> rows;

  Sink::Kind sink = Sink::Kind::kStore;
  Combiner combiner = Combiner::kSum;
  Layout destination;
  // Whether it must wait for the tasks so far that write the node; if not, only for those that
  // the previous task waited for.
  bool follows_writers = false;
};

struct TaskList {
  std::vector<NodeFacts> facts;  // By node.
  std::vector<Task> tasks;       // In an order in which they could run.
};

// A gather's table over the gather's positions, less the index's part, and the stride of that.
struct TableView {
  View view;
  int64_t index_stride;
};
TableView TableOf(const Graph& graph, ViewTable& views, NodeId gather);

TaskList ListTasks(const Graph& graph, ViewTable& views, absl::Span<const Value> outputs,
                   const CompileOptions& options);

// Whether the reader of `view` computes the base itself, from the base's own reads.
inline bool IsRepeated(const NodeFacts& base, bool is_whole) {
  return base.role == NodeFacts::Role::kLazy && (is_whole ? base.repeat_whole : base.repeat_viewed);
}

// What `read`, one of a repeated node's, becomes when that node is seen through `outer`.
inline View ReadThrough(const View& read, const View& outer, bool is_whole) {
  return is_whole ? read : View{read.base, read.layout.After(outer.layout)};
}

}  // namespace gradwire

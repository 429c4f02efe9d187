#include "core/compiler/tasks.h"

#include <algorithm>
#include <utility>

#include "core/base/math.h"
#include "core/compiler/overlap.h"
#include "core/compiler/roles.h"
#include "core/compiler/shared_scalars.h"

namespace gradwire {
namespace {

using Role = NodeFacts::Role;

// Shorter rows are no burden for one worker, however few of them there are.
constexpr int64_t kLongRow = int64_t{1} << 16;

// Each position of `layout`, `times` times over.
Layout Stretched(const Layout& layout, int64_t times) {
  Layout::Segments segments = layout.segments();
  segments.push_back({times, 0});
  return {layout.offset(), segments};
}

// Maps the positions of `shape` to those of `rows`, which is `shape` with some sizes made 1.
Layout RowLayout(const Shape& shape, const Shape& rows) {
  Dims strides = RowMajorStrides(rows);
  for (int axis = 0; axis < Count(shape); ++axis) {
    if (rows[axis] == 1) strides[axis] = 0;
  }
  return {0, shape, strides};
}

class TaskLister {
 public:
  TaskLister(const Graph& graph, ViewTable& views, const CompileOptions& options)
      : graph_(graph),
        views_(views),
        options_(options),
        facts_(graph.size()),
        is_assembled_total_(graph.size()) {}

  TaskList List(absl::Span<const Value> outputs) && {
    const std::vector<bool> live = LiveNodes(graph_, outputs);
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (live[id] && !graph_.node(id).IsView()) Describe(id);
    }
    std::vector<Task> copies = ClaimOutputs(outputs);
    const std::vector<int> uses = CountUses(live, outputs);
    ShareStorage(live, uses);
    if (options_.batches_kernels) {
      MarkSharedScalars(graph_, copies, facts_);
      FindAssembledTotals(live, uses);
    }
    ChooseRoles(graph_, views_, live, options_, facts_);
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (live[id] && !graph_.node(id).IsView()) AddTasks(id);
    }
    tasks_.insert(tasks_.end(), copies.begin(), copies.end());
    return {std::move(facts_), std::move(tasks_)};
  }

 private:
  int64_t CountOf(NodeId id) const { return graph_.node(id).type.element_count(); }

  View IndexOver(NodeId index, int64_t count) {
    const View view = views_.Of(index);
    return {view.base, Stretched(view.layout, count / CountOf(index))};
  }

  bool ReducesRows(const Node& node) const {
    const Shape& shape = graph_.node(node.operands[0]).type.shape;
    const int64_t rows = node.type.element_count();
    const bool reduces_innermost = std::all_of(shape.begin() + node.axes.back() + 1, shape.end(),
                                               [](int64_t size) { return size == 1; });
    const bool starves_workers =
        rows < options_.min_parallel_rows && ElementCount(shape) / rows > kLongRow;
    return rows > 1 && reduces_innermost && !starves_workers;
  }

  void Describe(NodeId id) {
    const Node& node = graph_.node(id);
    NodeFacts& facts = facts_[id];
    facts.storage = id;
    switch (node.op) {
      case Op::kFull:
      case Op::kIota: facts.role = Role::kGenerated; return;
      case Op::kMatmul:
        for (const NodeId operand : node.operands)
          facts_[views_.Of(operand).base].must_store = true;
        return;
      case Op::kAddProduct:
        for (const int i : {1, 2}) facts_[views_.Of(node.operands[i]).base].must_store = true;
        facts.reads = {views_.Of(node.operands[0])};
        return;
      case Op::kGather:
        facts_[views_.Of(node.operands[0]).base].must_store = true;
        facts.role = Role::kLazy;
        facts.reads = {IndexOver(node.operands[1], CountOf(id))};
        return;
      case Op::kScatter:
        facts.reads = {views_.Of(node.operands[0]),
                       IndexOver(node.operands[1], CountOf(node.operands[2])),
                       views_.Of(node.operands[2])};
        return;
      case Op::kElementwise: facts.role = Role::kLazy; break;
      case Op::kReduce: facts.role = ReducesRows(node) ? Role::kAnchor : Role::kMemory; break;
      default: break;
    }
    for (const NodeId operand : node.operands) facts.reads.push_back(views_.Of(operand));
  }

  // A computed node is written straight to the first output that is all of it. Returns the copies
  // that the other outputs need.
  std::vector<Task> ClaimOutputs(absl::Span<const Value> outputs) {
    std::vector<bool> is_in_place(outputs.size());
    for (const int output : options_.in_place_outputs) {
      is_in_place[output] = true;
      if (outputs[output].element_count() == 0) continue;
      // With no updates, it has been simplified to the input itself.
      const NodeId id = views_.Of(outputs[output].id()).base;
      if (graph_.node(id).op == Op::kScatter) facts_[id].storage = facts_[id].reads[0].base;
    }
    std::vector<Task> copies;
    for (int output = 0; output < Count(outputs); ++output) {
      const int64_t count = outputs[output].element_count();
      if (count == 0 || is_in_place[output]) continue;
      const View view = views_.Of(outputs[output].id());
      NodeFacts& base = facts_[view.base];
      base.must_store = true;
      if (views_.IsWhole(view) && !graph_.node(base.storage).operands.empty() && base.output < 0) {
        base.output = output;
      } else {
        copies.push_back({.kind = Task::Kind::kSink,
                          .output = output,
                          .count = count,
                          .reads = {view},
                          .destination = Layout::Contiguous(count)});
      }
    }
    return copies;
  }

  std::vector<int> CountUses(const std::vector<bool>& live, absl::Span<const Value> outputs) {
    std::vector<int> uses(graph_.size());
    for (const Value output : outputs) ++uses[views_.Of(output.id()).base];
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!live[id] || graph_.node(id).IsView()) continue;
      for (const NodeId operand : graph_.node(id).operands) ++uses[views_.Of(operand).base];
    }
    return uses;
  }

  // A scatter updates its base in place where that is a buffer which nothing else reads.
  void ShareStorage(const std::vector<bool>& live, const std::vector<int>& uses) {
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      if (!live[id] || graph_.node(id).op != Op::kScatter) continue;
      const View& base = facts_[id].reads[0];
      const Op op = graph_.node(base.base).op;
      if (views_.IsWhole(base) && uses[base.base] == 1 &&
          (op == Op::kScatter || op == Op::kAssemble || op == Op::kMatmul ||
           op == Op::kAddProduct)) {
        facts_[base.base].storage = facts_[id].storage;
      }
    }
  }

  // A total that only an assembly reads goes straight to its place there, which saves a stage.
  void FindAssembledTotals(const std::vector<bool>& live, const std::vector<int>& uses) {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_.node(id);
      if (!live[id] || node.op != Op::kAssemble || !AreDisjoint(graph_, node, 0)) continue;
      for (const View& piece : facts_[id].reads) {
        is_assembled_total_[piece.base] = graph_.node(piece.base).op == Op::kReduce &&
                                          CountOf(piece.base) == 1 && piece.layout.count() == 1 &&
                                          uses[piece.base] == 1;
      }
    }
  }

  Task& AddSink(NodeId id, Sink::Kind sink, const View& value, Layout destination) {
    return tasks_.emplace_back(Task{.kind = Task::Kind::kSink,
                                    .node = id,
                                    .count = value.layout.count(),
                                    .reads = {value},
                                    .sink = sink,
                                    .combiner = graph_.node(id).combiner,
                                    .destination = std::move(destination)});
  }

  void AddTasks(NodeId id) {
    switch (graph_.node(id).op) {
      case Op::kReduce: return AddReduce(id);
      case Op::kAssemble: return AddAssemble(id);
      case Op::kScatter: return AddScatter(id);
      case Op::kAddProduct:
        AddSink(id, Sink::Kind::kStore, facts_[id].reads[0], Layout::Contiguous(CountOf(id)));
        tasks_.push_back({.kind = Task::Kind::kMatmul, .node = id, .follows_writers = true});
        return;
      case Op::kMatmul: tasks_.push_back({.kind = Task::Kind::kMatmul, .node = id}); return;
      default:
        if (facts_[id].role != Role::kAnchor) return;
        tasks_.push_back({.node = id, .count = CountOf(id), .reads = facts_[id].reads});
    }
  }

  void AddReduce(NodeId id) {
    if (is_assembled_total_[id]) return;
    const Node& node = graph_.node(id);
    const Shape& shape = graph_.node(node.operands[0]).type.shape;
    const View& value = facts_[id].reads[0];
    const Layout kept = RowLayout(shape, node.type.shape);
    if (facts_[id].role == Role::kAnchor) {
      tasks_.push_back({.kind = Task::Kind::kRowReduce,
                        .node = id,
                        .count = value.layout.count(),
                        .reads = {value},
                        .rows = kept});
    } else if (CountOf(id) == 1) {
      AddSink(id, Sink::Kind::kTotalReduce, value, kept);
    } else {
      Shape reduced(shape.size(), 1);
      for (const int64_t axis : node.axes) reduced[axis] = shape[axis];
      AddSink(id, Sink::Kind::kColumnReduce, value, kept).rows = RowLayout(shape, reduced);
    }
  }

  void AddAssemble(NodeId id) {
    const Node& node = graph_.node(id);
    const int64_t count = CountOf(id);
    int64_t covered = 0;
    for (const NodeId piece : node.operands) covered += CountOf(piece);
    const bool starts_whole = CountOf(node.operands[0]) == count;
    const int first = starts_whole ? 1 : 0;
    const bool disjoint = AreDisjoint(graph_, node, first);
    const bool only_stores = disjoint && !starts_whole;

    const bool needs_zeros = !starts_whole && !(disjoint && covered == count);
    if (needs_zeros) {
      tasks_.push_back({.kind = Task::Kind::kSink,
                        .node = id,
                        .count = count,
                        .destination = Layout::Contiguous(count)});
    }
    for (int i = 0; i < Count(node.operands); ++i) {
      const Shape& sizes = graph_.node(node.operands[i]).type.shape;
      // Bools can't be added, and are known not to overlap.
      const bool stores = only_stores || i < first || node.type.dtype == DType::kBool;
      const View& piece = facts_[id].reads[i];
      const Layout window = LayoutOfWindow(node.windows[i], sizes, node.type.shape);
      Task& task =
          is_assembled_total_[piece.base]
              ? AddTotal(id, piece.base, window.offset())
              : AddSink(id, stores ? Sink::Kind::kStore : Sink::Kind::kAccumulate, piece, window);
      task.follows_writers = i == first || !disjoint;
    }
  }

  // Writes the reduction `total` to one element of `id`.
  Task& AddTotal(NodeId id, NodeId total, int64_t element) {
    const View& value = facts_[total].reads[0];
    Task& task =
        AddSink(id, Sink::Kind::kTotalReduce, value, {element, {{value.layout.count(), 0}}});
    task.combiner = graph_.node(total).combiner;
    return task;
  }

  void AddScatter(NodeId id) {
    const auto& reads = facts_[id].reads;
    if (facts_[reads[0].base].storage != facts_[id].storage) {
      AddSink(id, Sink::Kind::kStore, reads[0], Layout::Contiguous(CountOf(id)));
    }
    const int64_t rows = CountOf(graph_.node(id).operands[1]);
    const int64_t columns = CountOf(id) / graph_.node(id).type.shape[0];
    Task& task = AddSink(id, Sink::Kind::kScatter, reads[2], {0, {{rows, 0}, {columns, 1}}});
    task.reads.push_back(reads[1]);
    task.rows = Stretched(Layout::Contiguous(rows), columns);
    task.follows_writers = true;
  }

  const Graph& graph_;
  ViewTable& views_;
  const CompileOptions& options_;
  std::vector<NodeFacts> facts_;
  std::vector<bool> is_assembled_total_;  // By node.
  std::vector<Task> tasks_;
};

}  // namespace

TableView TableOf(const Graph& graph, ViewTable& views, NodeId gather) {
  const Node& node = graph.node(gather);
  const View table = views.Of(node.operands[0]);
  Shape shape = graph.node(node.operands[0]).type.shape;
  Dims strides = table.layout.StridesFor(shape).value();
  const int64_t index_stride = std::exchange(strides[0], 0);
  shape[0] = graph.node(node.operands[1]).type.element_count();
  return {{table.base, Layout(table.layout.offset(), shape, strides)}, index_stride};
}

TaskList ListTasks(const Graph& graph, ViewTable& views, absl::Span<const Value> outputs,
                   const CompileOptions& options) {
  return TaskLister(graph, views, options).List(outputs);
}

}  // namespace gradwire

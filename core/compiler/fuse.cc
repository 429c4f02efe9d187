#include "core/compiler/fuse.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/base/math.h"

namespace gradwire {
namespace {

using Role = NodeFacts::Role;

// Keeps a kernel's live values in registers on a GPU, and its compilation short.
constexpr int kMaxKernelSize = 192;

// What a task would bring to a kernel, and what it needs first.
struct Demand {
  Group group;
  std::vector<View> computed;   // Reads of nodes that some group computes already.
  std::vector<NodeId> streams;  // Memory that it reads whole.
  bool is_linear = true;        // Whether all its accesses are.
};

// Adds `from`'s loop to `into`'s, if one kernel can run both. Leaves the members alone.
bool Widen(Group& into, const Group& from) {
  if (into.count != from.count || into.size + from.size > kMaxKernelSize) return false;
  if (into.rows && from.rows && into.rows != from.rows) return false;
  if (!into.cuts.Add(from.cuts)) return false;
  if (from.rows) into.rows = from.rows;
  into.size += from.size;
  return true;
}

Group LoopOf(const Group& group) {
  return {group.stage, group.count, group.cuts, group.rows, group.size};
}

class Fuser {
 public:
  Fuser(const Graph& graph, ViewTable& views, const TaskList& list, const CompileOptions& options)
      : graph_(graph), views_(views), list_(list), options_(options), writers_(graph.size()) {
    fusion_.of_node.resize(graph.size());
    fusion_.of_task.resize(list.tasks.size());
    for (const NodeFacts& facts : list.facts) fusion_.is_stored.push_back(facts.must_store);
  }

  Fusion Run() && {
    for (int task = 0; task < Count(list_.tasks); ++task) Place(task);
    return std::move(fusion_);
  }

 private:
  // Stages, for a buffer: the first at which all its writers so far are done, and the first at
  // which the next may start.
  struct Writers {
    int done = 0;
    int may_start = 0;
  };

  Writers& WritersOf(NodeId id) { return writers_[list_.facts[id].storage]; }

  int StageInMemory(NodeId id) {
    const int group = fusion_.of_node[id].group;
    return group >= 0 ? fusion_.groups[group].stage + 1 : WritersOf(id).done;
  }

  static void AddAccess(const Layout& layout, Demand& demand) {
    if (!demand.group.cuts.Add(layout)) {
      throw GraphError(absl::InternalError("a task's accesses don't fit one loop"));
    }
    demand.is_linear &= layout.IsLinear();
  }

  void Claim(NodeId id, Demand& demand, std::vector<View>& pending) {
    demand.group.nodes.push_back(id);
    pending.insert(pending.end(), list_.facts[id].reads.begin(), list_.facts[id].reads.end());
    if (graph_.node(id).op != Op::kGather) return;
    const View table = TableOf(graph_, views_, id).view;
    AddAccess(table.layout, demand);
    demand.group.stage = std::max(demand.group.stage, StageInMemory(table.base));
  }

  Demand DemandOf(int index) {
    const Task& task = list_.tasks[index];
    Demand demand{.group = {.count = task.count, .rows = task.rows, .size = 1, .tasks = {index}}};
    if (task.rows) AddAccess(*task.rows, demand);
    std::vector<View> pending;
    if (task.kind == Task::Kind::kSink) {
      AddAccess(task.destination, demand);
      pending.assign(task.reads.begin(), task.reads.end());
    } else {
      Claim(task.node, demand, pending);
    }

    absl::flat_hash_set<View> seen;
    while (!pending.empty()) {
      const View view = std::move(pending.back());
      pending.pop_back();
      if (!seen.insert(view).second || graph_.node(view.base).op == Op::kFull) continue;
      ++demand.group.size;
      const NodeFacts& base = list_.facts[view.base];
      const bool is_whole = views_.IsWhole(view);
      if (IsRepeated(base, is_whole)) {
        for (const View& read : base.reads) pending.push_back(ReadThrough(read, view, is_whole));
        continue;
      }
      AddAccess(view.layout, demand);
      if (base.is_shared) {
        demand.group.stage = std::max(demand.group.stage, StageInMemory(view.base));
      } else if (const int group = fusion_.of_node[view.base].group; group >= 0) {
        demand.computed.push_back(view);
        demand.group.stage = std::max(demand.group.stage, fusion_.groups[group].stage);
      } else if (base.role == Role::kLazy) {
        Claim(view.base, demand, pending);
      } else if (base.role == Role::kMemory) {
        demand.group.stage = std::max(demand.group.stage, StageInMemory(view.base));
        if (is_whole) demand.streams.push_back(view.base);
      }
    }
    return demand;
  }

  // The groups of the demand's own stage that it reads from, where one kernel can hold them all
  // and it too. `loop` becomes that kernel's.
  bool CanJoinProducers(const Demand& demand, bool per_row, Group& loop, std::vector<int>& groups) {
    groups.clear();
    for (const View& read : demand.computed) {
      const Placement producer = fusion_.of_node[read.base];
      const Group& group = fusion_.groups[producer.group];
      if (group.stage < demand.group.stage) continue;
      const bool lines_up = producer.per_row == per_row ? views_.IsWhole(read)
                                                        : !per_row && read.layout == group.rows;
      if (!lines_up) return false;
      if (std::find(groups.begin(), groups.end(), producer.group) != groups.end()) continue;
      if (per_row && groups.empty()) loop = {loop.stage, group.count, {}, {}, loop.size};
      if (!Widen(loop, group)) return false;
      groups.push_back(producer.group);
    }
    return true;
  }

  // Reading one buffer once for two kernels is a gain too, and so is one launch for many scalars.
  void AddNeighbours(const Demand& demand, Group& loop, std::vector<int>& groups) {
    for (const NodeId stream : demand.streams) {
      const auto found = readers_.find({loop.stage, stream});
      if (found == readers_.end()) continue;
      const int group = fusion_.of_task[found->second].group;
      if (std::find(groups.begin(), groups.end(), group) == groups.end() &&
          Widen(loop, fusion_.groups[group])) {
        groups.push_back(group);
      }
    }
  }

  void Move(Group& from, int to, std::optional<bool> per_row) {
    Group& into = fusion_.groups[to];
    const auto move = [&](auto& members, auto& new_members, std::vector<Placement>& placements) {
      for (const int member : std::exchange(members, {})) {
        placements[member] = {to, per_row.value_or(placements[member].per_row)};
        new_members.push_back(member);
      }
    };
    move(from.nodes, into.nodes, fusion_.of_node);
    move(from.tasks, into.tasks, fusion_.of_task);
  }

  // Makes one group of `groups` and `added`, with the given loop.
  int Commit(Group& added, bool per_row, Group loop, const std::vector<int>& groups) {
    const int target = Count(fusion_.groups);
    fusion_.groups.push_back(std::move(loop));
    for (const int group : groups) Move(fusion_.groups[group], target, std::nullopt);
    Move(added, target, per_row);
    return target;
  }

  int PlaceLoop(int index, int first_stage) {
    const Task& task = list_.tasks[index];
    Demand demand = DemandOf(index);
    demand.group.stage = std::max(demand.group.stage, first_stage);
    if (task.count == 1 && options_.batches_kernels) {
      // A batch is one launch anyway, and a kernel full of strangers would push work a stage on.
      demand.streams.clear();
    } else if (task.count == 1) {
      demand.streams.push_back(kAnyScalar);
    }
    const bool stands_alone = task.sink == Sink::Kind::kScatter;

    Group loop = LoopOf(demand.group);
    std::vector<int> groups;
    bool per_row = false;
    bool joins = CanJoinProducers(demand, false, loop, groups) && (!stands_alone || groups.empty());
    if (!joins && !task.rows && demand.is_linear) {
      loop = LoopOf(demand.group);
      joins = per_row = CanJoinProducers(demand, true, loop, groups);
    }
    if (!joins) {
      ++demand.group.stage;
      loop = LoopOf(demand.group);
      groups.clear();
    }
    if (!stands_alone && !per_row) {
      AddNeighbours(demand, loop, groups);
      for (const NodeId stream : demand.streams) readers_[{loop.stage, stream}] = index;
    }

    const int target = Commit(demand.group, per_row, std::move(loop), groups);
    if (task.kind == Task::Kind::kRowReduce) fusion_.of_node[task.node].per_row = true;
    for (const View& read : demand.computed) {
      if (fusion_.of_node[read.base].group != target) fusion_.is_stored[read.base] = true;
    }
    return target;
  }

  int PlaceMatmul(int index, int first_stage) {
    Group group{.stage = first_stage, .tasks = {index}};
    for (const NodeId operand : graph_.node(list_.tasks[index].node).operands) {
      group.stage = std::max(group.stage, StageInMemory(views_.Of(operand).base));
    }
    return Commit(group, false, LoopOf(group), {});
  }

  void Place(int index) {
    const Task& task = list_.tasks[index];
    Writers unused;
    const bool writes_memory = task.node >= 0 && list_.facts[task.node].role == Role::kMemory;
    Writers& writers = writes_memory ? WritersOf(task.node) : unused;
    if (task.follows_writers) writers.may_start = writers.done;
    const int group = task.kind == Task::Kind::kMatmul ? PlaceMatmul(index, writers.may_start)
                                                       : PlaceLoop(index, writers.may_start);
    writers.done = std::max(writers.done, fusion_.groups[group].stage + 1);
  }

  static constexpr NodeId kAnyScalar = -1;

  const Graph& graph_;
  ViewTable& views_;
  const TaskList& list_;
  const CompileOptions& options_;
  Fusion fusion_;
  std::vector<Writers> writers_;                              // By the node that owns the buffer.
  absl::flat_hash_map<std::pair<int, NodeId>, int> readers_;  // Stage and stream to a task.
};

}  // namespace

Fusion Fuse(const Graph& graph, ViewTable& views, const TaskList& list,
            const CompileOptions& options) {
  return Fuser(graph, views, list, options).Run();
}

}  // namespace gradwire

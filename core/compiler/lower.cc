#include "core/compiler/lower.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/base/math.h"
#include "core/compiler/batch_builder.h"
#include "core/compiler/kernel_builder.h"

namespace gradwire {
namespace {

// Numbers the plan's buffers as they are first used. Output i is buffer i.
class BufferTable {
 public:
  BufferTable(const Graph& graph, const TaskList& list, Plan& plan)
      : graph_(graph), list_(list), plan_(plan), by_node_(graph.size(), -1) {
    for (int i = 0; i < Count(plan.outputs); ++i)
      Add(PlanBuffer::Kind::kOutput, plan.outputs[i], i);
  }

  int Of(NodeId id) {
    id = list_.facts[id].storage;
    if (list_.facts[id].output >= 0) return list_.facts[id].output;
    int& buffer = by_node_[id];
    if (buffer >= 0) return buffer;
    const Node& node = graph_.node(id);
    if (node.op == Op::kInput) {
      buffer = Add(PlanBuffer::Kind::kInput, node.type, node.index);
    } else if (node.op == Op::kLiteral) {
      buffer = Add(PlanBuffer::Kind::kLiteral, node.type, Count(plan_.literals));
      plan_.literals.push_back(graph_.literals()[node.index]);
    } else {
      buffer = Add(PlanBuffer::Kind::kTemporary, node.type, 0);
    }
    return buffer;
  }

 private:
  int Add(PlanBuffer::Kind kind, const TensorType& type, int index) {
    plan_.buffers.push_back({kind, type.dtype, type.size_bytes(), index});
    return Count(plan_.buffers) - 1;
  }

  const Graph& graph_;
  const TaskList& list_;
  Plan& plan_;
  std::vector<int> by_node_;
};

struct Context {
  const Graph& graph;
  ViewTable& views;
  const TaskList& list;
  const Fusion& fusion;
  BufferTable& buffers;
};

class GroupLowering {
 public:
  GroupLowering(const Context& context, int index)
      : context_(context),
        index_(index),
        group_(context.fusion.groups[index]),
        builder_(group_.cuts.ToShape(group_.count), group_.rows) {}

  Kernel Run() && {
    std::vector<NodeId> nodes = group_.nodes;
    std::sort(nodes.begin(), nodes.end());
    for (const NodeId id : nodes) AddNode(id);
    for (const int task : group_.tasks) {
      if (context_.list.tasks[task].kind != Task::Kind::kSink) continue;
      AddSink(context_.list.tasks[task], context_.fusion.of_task[task].per_row);
    }
    return std::move(builder_).Finish();
  }

 private:
  Access AccessTo(int buffer, const Layout& layout, bool per_row) const {
    return builder_.AccessTo(buffer, per_row ? layout.After(group_.rows.value()) : layout);
  }

  // The instruction for `view`, whose positions are the group's rows or its points. Recurses only
  // through repeated nodes, whose depth their cost limit bounds.
  int Read(const View& view, bool per_row) {
    if (const auto found = read_.find({view, per_row}); found != read_.end()) return found->second;
    const Node& node = context_.graph.node(view.base);
    const NodeFacts& facts = context_.list.facts[view.base];
    const bool is_whole = context_.views.IsWhole(view);

    Instruction instruction{.dtype = node.type.dtype};
    if (IsRepeated(facts, is_whole)) {
      instruction = ElementwiseInstruction(node);
      for (const View& read : facts.reads) {
        instruction.operands.push_back(Read(ReadThrough(read, view, is_whole), per_row));
      }
    } else if (context_.fusion.of_node[view.base].group == index_) {
      return computed_.at(view.base);
    } else if (node.op == Op::kFull) {
      instruction.scalar = node.scalar;
    } else if (node.op == Op::kIota) {
      instruction.kind = Instruction::Kind::kPosition;
      instruction.access = AccessTo(-1, view.layout, per_row);
    } else {
      instruction.kind = Instruction::Kind::kLoad;
      instruction.access = AccessTo(context_.buffers.Of(view.base), view.layout, per_row);
    }
    return read_[{view, per_row}] = builder_.Add(std::move(instruction));
  }

  static Instruction ElementwiseInstruction(const Node& node) {
    return {.kind = Instruction::Kind::kElementwise,
            .dtype = node.type.dtype,
            .elementwise = node.elementwise,
            .site = node.index};
  }

  void AddNode(NodeId id) {
    const Node& node = context_.graph.node(id);
    const bool per_row = context_.fusion.of_node[id].per_row;
    Instruction instruction = ElementwiseInstruction(node);
    if (node.op == Op::kReduce) {
      instruction.kind = Instruction::Kind::kRowReduce;
      instruction.combiner = node.combiner;
    } else if (node.op == Op::kGather) {
      const auto [table, index_stride] = TableOf(context_.graph, context_.views, id);
      instruction.kind = Instruction::Kind::kGather;
      instruction.access = AccessTo(context_.buffers.Of(table.base), table.layout, per_row);
      instruction.index_stride = index_stride;
    }
    for (const View& read : context_.list.facts[id].reads) {
      instruction.operands.push_back(Read(read, per_row && node.op != Op::kReduce));
    }
    const int value = node.Is(Elementwise::kCopy) ? instruction.operands[0]
                                                  : builder_.Add(std::move(instruction));
    computed_[id] = value;
    if (!context_.fusion.is_stored[id]) return;
    const Layout whole = Layout::Contiguous(node.type.element_count());
    builder_.Add(Sink{.value = value,
                      .access = AccessTo(context_.buffers.Of(id), whole, per_row),
                      .once_per_row = per_row});
  }

  void AddSink(const Task& task, bool per_row) {
    Sink sink{.kind = task.sink, .once_per_row = per_row, .combiner = task.combiner};
    const int buffer = task.node >= 0 ? context_.buffers.Of(task.node) : task.output;
    sink.access = AccessTo(buffer, task.destination, per_row);
    sink.value = task.reads.empty()
                     ? builder_.Add(Instruction{.dtype = context_.graph.node(task.node).type.dtype})
                     : Read(task.reads[0], per_row);
    if (task.sink == Sink::Kind::kScatter) {
      const TensorType& type = context_.graph.node(task.node).type;
      sink.index = Read(task.reads[1], per_row);
      sink.index_stride = type.element_count() / type.shape[0];
    }
    builder_.Add(std::move(sink));
  }

  const Context& context_;
  const int index_;
  const Group& group_;
  KernelBuilder builder_;
  absl::flat_hash_map<NodeId, int> computed_;
  absl::flat_hash_map<std::pair<View, bool>, int> read_;
};

MatmulCall LowerMatmul(const Context& context, NodeId id) {
  const Node& node = context.graph.node(id);
  const auto matrix_of = [&](NodeId operand) {
    const View view = context.views.Of(operand);
    Matrix matrix = AsMatrix(view.layout, context.graph.node(operand).type.shape).value();
    matrix.buffer = context.buffers.Of(view.base);
    return matrix;
  };
  const Shape& shape = node.type.shape;
  const int64_t m = shape[shape.size() - 2];
  const int64_t n = shape.back();
  const DType factors = context.graph.node(node.operands[0]).type.dtype;
  return {.dtype = node.type.dtype,
          .batch = node.type.element_count() / (m * n),
          .m = m,
          .n = n,
          .k = context.graph.node(node.operands[0]).type.shape.back(),
          .a = matrix_of(node.operands[0]),
          .b = matrix_of(node.operands[1]),
          .result = context.buffers.Of(id),
          .narrow_factors = factors != node.type.dtype ? std::optional(factors) : std::nullopt};
}

StridedMatmul LowerStridedMatmul(const Context& context, NodeId id) {
  const Node& node = context.graph.node(id);
  const auto matrix_of = [&](NodeId seen, NodeId stored) {
    StridedMatrix matrix =
        AsStridedMatrix(context.views.Of(seen).layout, context.graph.node(seen).type.shape).value();
    matrix.buffer = context.buffers.Of(context.views.Of(stored).base);
    return matrix;
  };
  const bool adds = node.op == Op::kAddProduct;
  const NodeId a = node.operands[adds ? 1 : 0];
  const NodeId b = node.operands[adds ? 2 : 1];
  return {matrix_of(a, a), matrix_of(b, b), matrix_of(adds ? node.operands[3] : id, id), adds};
}

// Plain matrices that outweigh a library's overhead are left for the device to choose.
bool NeedsNoLibrary(const Context& context, NodeId id) {
  constexpr int64_t kMaxSmallFactor = 4096;
  const Node& node = context.graph.node(id);
  if (node.type.dtype != DType::kFloat32) return false;
  if (node.op == Op::kAddProduct) return true;
  bool is_small = true;
  for (const NodeId factor : node.operands) {
    const Shape& sizes = context.graph.node(factor).type.shape;
    if (!AsMatrix(context.views.Of(factor).layout, sizes)) return true;
    is_small &= sizes.back() * sizes[sizes.size() - 2] <= kMaxSmallFactor;
  }
  return is_small;
}

std::vector<int> GroupsByStage(const Fusion& fusion) {
  std::vector<int> order;
  for (int index = 0; index < Count(fusion.groups); ++index) {
    if (!fusion.groups[index].tasks.empty()) order.push_back(index);
  }
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return fusion.groups[a].stage < fusion.groups[b].stage; });
  return order;
}

}  // namespace

LoweredPlan Lower(const Graph& graph, ViewTable& views, absl::Span<const Value> outputs,
                  const TaskList& list, const Fusion& fusion, const CompileOptions& options) {
  Plan plan{.inputs = graph.inputs(), .index_sites = graph.index_sites()};
  for (const Value output : outputs) plan.outputs.push_back(output.type());
  for (const int output : options.in_place_outputs) plan.outputs[output].shape = {0};
  BufferTable buffers(graph, list, plan);
  const Context context{graph, views, list, fusion, buffers};

  const std::vector<int> order = GroupsByStage(fusion);
  std::vector<int> ranks;
  BatchBuilder batch;
  for (int i = 0; i < Count(order); ++i) {
    const Group& group = fusion.groups[order[i]];
    const Task& task = list.tasks[group.tasks[0]];
    if (task.kind == Task::Kind::kMatmul && options.has_strided_matmul &&
        NeedsNoLibrary(context, task.node)) {
      plan.steps.emplace_back(LowerStridedMatmul(context, task.node));
    } else if (task.kind == Task::Kind::kMatmul) {
      plan.steps.emplace_back(LowerMatmul(context, task.node));
    } else if (options.batches_kernels) {
      batch.Add(GroupLowering(context, order[i]).Run());
    } else {
      plan.steps.emplace_back(GroupLowering(context, order[i]).Run());
    }
    const bool ends_stage =
        i + 1 == Count(order) || fusion.groups[order[i + 1]].stage > group.stage;
    if (ends_stage && !batch.empty()) plan.steps.emplace_back(std::exchange(batch, {}).Finish());
    // Groups are numbered as they were last added to, which follows the program.
    ranks.resize(plan.steps.size(), order[i]);
  }
  return {std::move(plan), std::move(ranks)};
}

}  // namespace gradwire

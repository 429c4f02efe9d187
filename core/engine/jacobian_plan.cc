#include "core/engine/jacobian_plan.h"

#include <algorithm>
#include <utility>

#include "core/autodiff/batch.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/engine/jacobian_compression.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

using enum Elementwise;
using Tables = std::vector<Value>;

constexpr int64_t kMaxPasses = 4096;
// The share of the device's memory that one pass's temporaries may take.
constexpr int64_t kMemoryShare = 4;

// "Lines" are the colored columns or rows. The derivative along a direction has an element for each
// of the "crossings", the rows or columns on the other side. Its methods may throw GraphError.
class JacobianPlanner {
 public:
  JacobianPlanner(const JacobianOutline& outline, const JacobianTask& task)
      : outline_(outline),
        task_(task),
        forward_(task.side == sparsity::Side::kColumns),
        line_count_(forward_ ? outline.column_count() : outline.row_count()),
        crossing_count_(forward_ ? outline.row_count() : outline.column_count()),
        checker_{.check = task.check,
                 .side = task.side,
                 .color_count = task.color_count,
                 .dtype = outline.dtype(),
                 .rounding = RoundingOf(outline.function.result)},
        direction_count_(std::max<int64_t>(task.color_count + checker_.ProbeCount(), 1)) {}

  absl::StatusOr<std::shared_ptr<const JacobianPlan>> Build(Engine& engine, const BoundCall& bound,
                                                            const JacobianRequest& request,
                                                            CallStats& stats) {
    Device& device = engine.device();
    GW_RETURN_IF_ERROR(CheckSize(device.memory_usage().limit_bytes));
    GW_ASSIGN_OR_RETURN(Plan pass, CompilePassThatFits(device, bound, request));
    const LoadOptions& options = bound.call.arithmetic;
    auto loaded = device.Load(std::move(pass), options, stats);
    if (!loaded.ok()) return WithReason(loaded.status(), Reason::kOutOfMemory);
    plan_.pass = *std::move(loaded);
    if (plan_.pass_count > 1) {
      Graph graph;
      GW_ASSIGN_OR_RETURN(
          plan_.join, engine.Load(graph, Join(graph), device.compile_options(), options, stats));
    }
    return std::make_shared<const JacobianPlan>(std::move(plan_));
  }

 private:
  absl::Status CheckSize(int64_t limit_bytes) const {
    if (crossing_count_ > limit_bytes / SizeBytes(outline_.dtype()) / direction_count_) {
      return Failure(Reason::kOutOfMemory, "the ", outline_.row_count(), " by ",
                     outline_.column_count(), " matrix takes ", direction_count_,
                     " derivatives of ", crossing_count_, " elements each, and the device has ",
                     limit_bytes, " bytes",
                     task_.table_types.empty() ? ": ask for a sparse matrix" : "");
    }
    if (task_.chunk_size == 0 || task_.chunk_size >= SmallestChunk()) return absl::OkStatus();
    return Failure(Reason::kLimitExceeded, "a call may take at most ", kMaxPasses,
                   " passes, so chunk_size must be at least ", SmallestChunk());
  }

  int64_t SmallestChunk() const { return CeilDiv(direction_count_, kMaxPasses); }

  absl::StatusOr<Plan> CompilePassThatFits(Device& device, const BoundCall& bound,
                                           const JacobianRequest& request) {
    const int64_t budget_bytes =
        std::max<int64_t>(device.memory_usage().limit_bytes / kMemoryShare, 1);
    int64_t chunk_size = direction_count_;
    if (task_.chunk_size > 0) chunk_size = std::min(chunk_size, task_.chunk_size);
    while (true) {
      plan_.pass_count = CeilDiv(direction_count_, chunk_size);
      plan_.chunk_size = CeilDiv(direction_count_, plan_.pass_count);
      // A graph of its own, since other calls are reading the outline's.
      GW_ASSIGN_OR_RETURN(const auto function, JacobianFunction::Create(bound, request));
      GW_ASSIGN_OR_RETURN(Plan plan, Compile(function.unrolled.graph(), Pass(function, bound.call),
                                             device.compile_options()));
      if (plan.arena_bytes <= budget_bytes || chunk_size <= SmallestChunk()) return plan;
      chunk_size = std::max(chunk_size / CeilDiv(plan.arena_bytes, budget_bytes), SmallestChunk());
    }
  }

  Tables AddTables(Graph& graph) const {
    Tables tables;
    for (const TensorType& type : task_.table_types) {
      tables.push_back(Cast(graph.AddInput(type), DType::kInt64));
    }
    return tables;
  }

  // The direction numbered by the scalar `number`: a color, or after those a probe.
  Value Direction(Value number, const Tables& tables) const {
    Graph& graph = number.graph();
    const Value colors = tables.empty() ? Iota(graph, {line_count_}) : tables[Compression::kColors];
    // As float32 they take half the lanes.
    const DType exact = direction_count_ < (1 << 23) ? DType::kFloat32 : DType::kInt64;
    const Value direction =
        Cast(Apply(kEqual, Cast(colors, exact), Cast(number, exact)), outline_.dtype());
    if (task_.check == PatternCheck::kNone) return direction;
    const Value count = Int64Scalar(graph, task_.color_count);
    return Select(Apply(kLess, number, count), direction, checker_.Probe(number - count, tables));
  }

  std::vector<Value> Pass(const JacobianFunction& function, const Call& call) const {
    Graph& graph = function.unrolled.graph();
    const Value first = graph.AddInput({DType::kInt64, {}});
    const Tables tables = AddTables(graph);
    const Value direction = Direction(first, tables);
    const Value derivative =
        forward_ ? function.TimesColumn(direction) : function.RowTimes(direction);
    const Value numbers = first + Iota(graph, {plan_.chunk_size});
    const Value chunk = Batch({derivative}, {{first.id(), numbers}}, plan_.chunk_size)[0];

    std::vector<Value> outputs;
    outputs.reserve(call.outputs.size());
    for (const OutputRequest& output : call.outputs) {
      outputs.push_back(function.unrolled.variable(output.name));
    }
    const auto results = plan_.pass_count == 1 ? Results(chunk, tables) : std::vector{chunk};
    outputs.insert(outputs.end(), results.begin(), results.end());
    return outputs;
  }

  std::vector<Value> Join(Graph& graph) const {
    const Tables tables = AddTables(graph);
    std::vector<Value> chunks;
    std::vector<Window> windows;
    for (int64_t pass = 0; pass < plan_.pass_count; ++pass) {
      chunks.push_back(graph.AddInput({outline_.dtype(), {plan_.chunk_size, crossing_count_}}));
      windows.push_back({{pass * plan_.chunk_size, 0}, {1, 1}});
    }
    const Shape shape = {plan_.pass_count * plan_.chunk_size, crossing_count_};
    return Results(Assemble(shape, chunks, std::move(windows)), tables);
  }

  // `derivatives` has a row for each direction, and maybe more.
  std::vector<Value> Results(Value derivatives, const Tables& tables) const {
    const TensorType& type = task_.values_type;
    if (tables.empty()) {
      const Value lines = Slice(derivatives, {{0, 0}, {1, 1}}, {line_count_, crossing_count_});
      return {Cast(forward_ ? Transpose(lines, {1, 0}) : lines, type.dtype)};
    }
    const Value entries = Gather(Reshape(derivatives, {derivatives.element_count()}),
                                 tables[Compression::kPositions]);
    std::vector<Value> results = {
        Cast(type.shape.size() == 1 ? entries : Densified(entries, tables), type.dtype)};
    if (task_.check != PatternCheck::kNone) {
      results.push_back(checker_.FirstMismatch(derivatives, entries, tables));
    }
    return results;
  }

  Value Densified(Value entries, const Tables& tables) const {
    Graph& graph = entries.graph();
    const TensorType& type = task_.values_type;
    const Value zeros = Full(graph, {entries.dtype(), {type.element_count()}}, 0.0);
    const Value places = tables[Compression::kRows] * Int64Scalar(graph, type.shape[1]) +
                         tables[Compression::kColumns];
    return Reshape(Scatter(Combiner::kSum, zeros, places, entries), type.shape);
  }

  const JacobianOutline& outline_;
  const JacobianTask& task_;
  const bool forward_;
  const int64_t line_count_;
  const int64_t crossing_count_;
  const PatternChecker checker_;
  const int64_t direction_count_;
  JacobianPlan plan_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const JacobianPlan>> JacobianPlan::Get(
    Engine& engine, const BoundCall& bound, const JacobianRequest& request,
    const JacobianOutline& outline, const JacobianTask& task, CallStats& stats) {
  PlanKey key = outline.key;
  key.Add(task.side, task.color_count, task.check, task.values_type, task.chunk_size,
          task.table_types.size());
  for (const TensorType& type : task.table_types) key.Add(type);
  return engine.jacobian_plans().Get(key.bytes(), stats, [&] {
    return CatchErrors(
        [&] { return JacobianPlanner(outline, task).Build(engine, bound, request, stats); });
  });
}

}  // namespace gradwire

#include "core/sets/stage_builder.h"

#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "core/base/math.h"
#include "core/graph/primitives.h"
#include "core/language/error.h"
#include "core/language/limits.h"

namespace gradwire {
namespace {

using language::Fail;
using language::Quote;

// Over all the kinds of rows.
constexpr int64_t kMaxUnrollingSteps = 2 * language::kMaxSteps;

// The program, unrolled for rows of one kind.
struct Template {
  EntryTrace trace;
  absl::flat_hash_map<NodeId, Value> literals;  // Their copies in the table's graph.
};

// One row's copy of its template.
struct Instance {
  RowInProgress& row;
  Template& source;
  std::vector<RowValue> values;  // By the template's node. Inputs are set beforehand.
  NodeId next = 0;
};

std::string Describe(const TableRow& row) {
  return absl::StrCat("the parameter ", Quote(row.name), " of ", row.type.ToString());
}

Value CombineScalars(Graph& graph, Combiner combiner, std::vector<Value> scalars) {
  const Value identity =
      Full(graph, {DType::kFloat64, {}}, Scalar::Identity(combiner, DType::kFloat64));
  std::erase_if(scalars, [&](Value scalar) { return scalar.id() == identity.id(); });
  return scalars.empty() ? identity : Reshape(Reduce(combiner, VectorOf(scalars), {0}), {});
}

// Lays each set's entries end to end as one row of a matrix, and multiplies that by its transpose.
Value GramOf(Graph& graph, absl::Span<const Value> entries, int64_t set_count) {
  std::vector<Value> pieces;
  std::vector<Window> windows;
  int64_t length = 0;
  for (int64_t i = 0; i < std::ssize(entries); ++i) {
    pieces.push_back(Reshape(entries[i], {1, entries[i].element_count()}));
    windows.push_back({{i % set_count, length}, {1, 1}});
    if (i % set_count == set_count - 1) length += entries[i].element_count();
  }
  if (length == 0) return Full(graph, {DType::kFloat64, {set_count, set_count}}, 0.0);
  const Value matrix = Assemble({set_count, length}, pieces, std::move(windows));
  return Matmul(matrix, Transpose(matrix, {1, 0}));
}

class StageBuilder {
 public:
  StageBuilder(const TableStage& stage, const TableLayout::Stage& layout, Value numbers)
      : stage_(stage), layout_(layout), numbers_(numbers), graph_(numbers.graph()) {
    for (int i = 0; i < Count(stage.inputs); ++i) input_positions_[stage.inputs[i].name] = i;
    for (int i = 0; i < Count(stage.numbers); ++i) number_positions_[stage.numbers[i].name] = i;
  }

  ExpressionFacts Build(absl::Span<RowInProgress> rows) && {
    instances_.reserve(rows.size());
    for (int i = 0; i < Count(rows); ++i) Start(rows[i], i);
    const int reductions = Count(instances_[0].source.trace.links.reductions);
    for (int i = 0; i < reductions; ++i) Join(i);
    for (Instance& instance : instances_) Finish(instance);
    return std::move(facts_).value();
  }

 private:
  using Kind = std::tuple<int, Shape, std::vector<DType>>;

  Scope ScopeOf(const RowInProgress& row) const {
    Scope scope;
    if (!stage_.constants.empty()) scope.constants = stage_.constants[row.row.group];
    for (const TableStage::Input& input : stage_.inputs) {
      scope.tensors.emplace(input.name, row.columns[input.column].dense.type());
      if (input.weight) scope.weighted.emplace(input.name);
    }
    for (const TableStage::Number& number : stage_.numbers) {
      scope.tensors.emplace(number.name, TensorType{DType::kFloat64, {}});
      scope.numbers.emplace(number.name);
    }
    return scope;
  }

  Template& TemplateOf(const RowInProgress& row) {
    Kind kind = {stage_.constants.empty() ? 0 : row.row.group, row.row.type.shape, {}};
    for (const TableStage::Input& input : stage_.inputs) {
      std::get<2>(kind).push_back(row.columns[input.column].dense.dtype());
    }
    std::unique_ptr<Template>& known = templates_[kind];
    if (known != nullptr) return *known;

    std::vector<std::string> outputs;
    outputs.reserve(stage_.outputs.size());
    for (const TableStage::Output& output : stage_.outputs) outputs.emplace_back(output.name);
    auto trace = stage_.program->UnrollEntry(ScopeOf(row), outputs);
    if (!trace.ok()) {
      language::Throw(trace.status().code(),
                      absl::StrCat(trace.status().message(), "\n  for ", Describe(row.row)));
    }
    steps_ += trace->steps;
    if (steps_ > kMaxUnrollingSteps) {
      language::Refuse("unrolling for each shape takes more than ", kMaxUnrollingSteps, " steps");
    }
    const ExpressionFacts facts = ExpressionFacts::Of(*trace);
    facts_ ? facts_->Merge(facts) : void(facts_ = facts);
    known = std::make_unique<Template>(Template{.trace = *std::move(trace)});
    CheckSameReductions(known->trace, row.row);
    return *known;
  }

  void CheckSameReductions(const EntryTrace& trace, const TableRow& row) const {
    if (instances_.empty()) return;
    const auto is_same = [](const SetReduction& a, const SetReduction& b) {
      return a.kind == b.kind && a.place == b.place && a.result.type() == b.result.type();
    };
    const Instance& first = instances_[0];
    if (absl::c_equal(trace.links.reductions, first.source.trace.links.reductions, is_same)) return;
    Fail("every parameter must reach the same reductions over the set, but ", Describe(row),
         " and ", Describe(first.row.row), " don't: move them out of the `if`");
  }

  RowValue NumberOf(int position, const TableRow& row, int row_number) const {
    using By = TableStage::Number::By;
    const By by = stage_.numbers[position].by;
    const int offset = by == By::kRow ? row_number : by == By::kGroup ? row.group : 0;
    return {.dense = ElementAt(numbers_, layout_.numbers_at[position] + offset),
            .varies = by != By::kSet};
  }

  void Start(RowInProgress& row, int row_number) {
    Template& source = TemplateOf(row);
    const int size = source.trace.graph->size();
    copied_nodes_ += size;
    if (copied_nodes_ > Graph::kMaxNodes) {
      language::Refuse("for all the parameters together, the expression makes more than ",
                       Graph::kMaxNodes, " operations");
    }
    Instance& instance =
        instances_.emplace_back(Instance{row, source, std::vector<RowValue>(size)});
    for (const auto& [name, input] : source.trace.inputs) {
      const auto tensor = input_positions_.find(name);
      instance.values[input.id()] = tensor != input_positions_.end()
                                        ? row.columns[stage_.inputs[tensor->second].column]
                                        : NumberOf(number_positions_.at(name), row.row, row_number);
    }
    for (const auto& [name, input] : source.trace.links.weights) {
      instance.values[input.id()] = {
          .dense = ElementAt(numbers_, layout_.weights_at[input_positions_.at(name)])};
    }
  }

  // Equal literals become one node, so that rows of different kinds agree on what follows from
  // them.
  Value LiteralOf(Template& source, NodeId id) {
    const auto [copy, is_new] = source.literals.try_emplace(id);
    if (!is_new) return copy->second;
    const HostTensor& tensor = source.trace.graph->literals()[source.trace.graph->node(id).index];
    const auto [shared, is_first] = literals_.try_emplace({tensor.type, tensor.bytes});
    if (is_first) shared->second = graph_.AddLiteral(tensor);
    return copy->second = shared->second;
  }

  void CopyUpTo(Instance& instance, NodeId end) {
    const Graph& source = *instance.source.trace.graph;
    for (; instance.next < end; ++instance.next) {
      Node node = source.node(instance.next);
      RowValue& value = instance.values[instance.next];
      if (node.op == Op::kInput) continue;
      if (node.op == Op::kLiteral) {
        value = {.dense = LiteralOf(instance.source, instance.next)};
        continue;
      }
      if (node.Is(Elementwise::kCheckIndex)) {
        node.index = graph_.AddIndexSite(source.index_sites()[node.index]);
      }
      absl::InlinedVector<RowValue, 3> operands;
      for (const NodeId operand : node.operands) operands.push_back(instance.values[operand]);
      value = instance.row.builder.Add(graph_, std::move(node), operands);
    }
  }

  void Join(int index) {
    std::vector<Value> operands;
    for (Instance& instance : instances_) {
      const SetReduction& own = instance.source.trace.links.reductions[index];
      CopyUpTo(instance, own.result.id());
      if (instance.row.row.is_placeholder) continue;
      const auto is_sparse = [&](Value x) { return instance.values[x.id()].is_zero_elsewhere; };
      // Only a Gram matrix has operands of the parameter's shape. Rows of zeros add nothing to it.
      const bool only_rows = absl::c_all_of(own.operands, is_sparse);
      for (const Value operand : own.operands) {
        const RowValue& value = instance.values[operand.id()];
        operands.push_back(only_rows ? instance.row.builder.RealRows(value) : value.dense);
      }
    }
    const SetReduction& reduction = instances_[0].source.trace.links.reductions[index];
    const Combiner combiner =
        reduction.kind == SetReduction::Kind::kMax ? Combiner::kMax : Combiner::kSum;
    const Value result = reduction.kind == SetReduction::Kind::kGram
                             ? GramOf(graph_, operands, Count(reduction.operands))
                             : CombineScalars(graph_, combiner, std::move(operands));
    for (Instance& instance : instances_) {
      instance.values[instance.source.trace.links.reductions[index].result.id()] = {.dense =
                                                                                        result};
    }
  }

  void Finish(Instance& instance) {
    CopyUpTo(instance, instance.source.trace.graph->size());
    auto& [row, builder, columns] = instance.row;
    for (int i = 0; i < Count(stage_.outputs); ++i) {
      const auto& [name, column, is_entry] = stage_.outputs[i];
      const RowValue& value = instance.values[instance.source.trace.outputs[i].id()];
      if (is_entry && value.dense.shape() != row.type.shape) {
        Fail(name.empty() ? "the result" : Quote(name), " has shape ",
             ShapeToString(value.dense.shape()), " for ", Describe(row),
             ", and must have the parameter's shape");
      }
      if (column >= Count(columns)) columns.resize(column + 1);
      columns[column] = is_entry ? builder.Convert(value, ComputeType(row.type.dtype)) : value;
    }
    instance.values = {};
  }

  const TableStage& stage_;
  const TableLayout::Stage& layout_;
  const Value numbers_;
  Graph& graph_;
  absl::flat_hash_map<absl::string_view, int> input_positions_;
  absl::flat_hash_map<absl::string_view, int> number_positions_;
  absl::flat_hash_map<Kind, std::unique_ptr<Template>> templates_;
  absl::flat_hash_map<std::pair<TensorType, absl::string_view>, Value> literals_;
  std::vector<Instance> instances_;
  std::optional<ExpressionFacts> facts_;
  int64_t steps_ = 0;
  int64_t copied_nodes_ = 0;
};

}  // namespace

Value ElementAt(Value vector, int64_t index) {
  return Reshape(Slice(vector, {{index}, {1}}, {1}), {});
}

Value VectorOf(absl::Span<const Value> scalars) {
  std::vector<Value> pieces;
  std::vector<Window> windows;
  for (const Value scalar : scalars) {
    windows.push_back({{Count(pieces)}, {1}});
    pieces.push_back(Reshape(scalar, {1}));
  }
  return Assemble({Count(pieces)}, pieces, std::move(windows));
}

ExpressionFacts BuildStage(const TableStage& stage, const TableLayout::Stage& layout, Value numbers,
                           absl::Span<RowInProgress> rows) {
  return StageBuilder(stage, layout, numbers).Build(rows);
}

}  // namespace gradwire

#include "core/sets/table_graph.h"

#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/base/math.h"
#include "core/graph/primitives.h"
#include "core/language/error.h"
#include "core/sets/stage_builder.h"

namespace gradwire {
namespace {

using Form = TableResult::Form;
using language::Fail;

std::string NameOf(const TableResult& result) {
  return result.name.empty() ? "the result" : language::Quote(result.name);
}

class TableBuilder {
 public:
  TableBuilder(const Table& table, const TableLayout& layout)
      : table_(table),
        layout_(layout),
        built_{.graph = std::make_unique<Graph>()},
        graph_(*built_.graph),
        numbers_(graph_.AddInput({DType::kFloat64, {std::ssize(layout.numbers)}})),
        indices_(graph_.AddInput({DType::kInt64, {std::ssize(layout.indices)}})) {}

  TableGraph Build() && {
    rows_.reserve(table_.rows.size());
    for (int i = 0; i < Count(table_.rows); ++i) StartRow(table_.rows[i], layout_.rows[i]);
    cells_.reserve(rows_.size());
    for (const RowInProgress& row : rows_) cells_.push_back(row.columns);
    for (int i = 0; i < Count(table_.stages); ++i) {
      built_.wiring.facts.push_back(
          BuildStage(table_.stages[i], layout_.stages[i], numbers_, absl::MakeSpan(rows_)));
    }
    for (const TableResult& result : table_.results) AddResult(result);
    OverwriteWherePossible();
    return std::move(built_);
  }

 private:
  Value Indices(int64_t start, int64_t count) const {
    return Slice(indices_, {{start}, {1}}, {count});
  }

  RowBuilder BuilderOf(const TableRow& row, const TableLayout::Row& layout) const {
    if (layout.compact == nullptr) return RowBuilder(row.type.shape);
    return {row.type.shape, Indices(layout.rows_at, layout.compact->capacity),
            ElementAt(numbers_, layout.count_at)};
  }

  void StartRow(const TableRow& row, const TableLayout::Row& layout) {
    RowInProgress& started = rows_.emplace_back(RowInProgress{row, BuilderOf(row, layout)});
    for (int i = 0; i < Count(row.cells); ++i) {
      started.columns.push_back(CellValue(started, row.cells[i], layout.cells[i]));
    }
  }

  RowValue CellValue(const RowInProgress& row, const Cell& cell, const TableLayout::Cell& layout) {
    const auto& [dtype, entry] = cell;
    const Shape& shape = row.row.type.shape;
    if (!entry.is_present()) return row.builder.Absent(graph_, dtype);
    if (!entry.is_sparse()) return {.dense = graph_.AddInput({dtype, shape}), .varies = true};
    std::vector<RowBuilder::Part> parts;
    for (const auto [capacity, positions_at] : layout) {
      parts.push_back(
          {Cast(graph_.AddInput({dtype, WithRows(shape, capacity)}), ComputeType(dtype))});
      if (positions_at != TableLayout::kNone)
        parts.back().positions = Indices(positions_at, capacity);
    }
    return row.builder.Sparse(parts);
  }

  // Buffers don't change, so equal entries share one.
  int AddOutput(Value value, Residence residence) {
    if (residence == Residence::kDevice) {
      const auto [known, is_new] = device_outputs_.try_emplace(value.id(), Count(built_.outputs));
      if (!is_new) return known->second;
    }
    built_.outputs.push_back(value);
    built_.wiring.output_types.push_back(value.type());
    built_.wiring.residences.push_back(residence);
    return Count(built_.outputs) - 1;
  }

  void AddResult(const TableResult& result) {
    std::vector<EntrySource>& sources = built_.wiring.sources.emplace_back();
    if (result.is_on_host()) {
      const Value value = result.form == Form::kWhole ? WholeValue(result) : ValuesByRow(result);
      sources.push_back({.index = AddOutput(value, Residence::kHost)});
      return;
    }
    for (int i = 0; i < Count(rows_); ++i) sources.push_back(AddEntry(result, i));
  }

  EntrySource AddEntry(const TableResult& result, int row_number) {
    const auto& [row, builder, columns] = rows_[row_number];
    const RowValue& value = columns[result.column];
    if (result.form == Form::kGradient && value.is_zero_elsewhere) {
      return {EntrySource::Kind::kCompact, AddOutput(builder.RealRows(value), Residence::kDevice)};
    }
    const Value dense =
        Cast(value.dense,
             result.form == Form::kParameter ? row.type.dtype : ComputeType(row.type.dtype));
    for (int i = 0; i < Count(row.cells); ++i) {
      const Entry& entry = row.cells[i].entry;
      const bool suits = entry.is_present() ? !entry.is_sparse() : result.form == Form::kState;
      if (suits && cells_[row_number][i].dense.id() == dense.id())
        return {EntrySource::Kind::kCell, i};
    }
    const int output = AddOutput(dense, Residence::kDevice);
    if (result.form == Form::kParameter && row.may_overwrite && dense.node().op == Op::kScatter &&
        dense.node().combiner == Combiner::kSum &&
        dense.operand(0).id() == cells_[row_number][0].dense.id()) {
      candidates_.push_back({row_number, output});
    }
    return {EntrySource::Kind::kDense, output};
  }

  Value WholeValue(const TableResult& result) const {
    const Value first = rows_[0].columns[result.column].dense;
    for (const RowInProgress& row : rows_) {
      const RowValue& value = row.columns[result.column];
      if (!value.varies && value.dense.id() == first.id()) continue;
      Fail(NameOf(result), " differs from one parameter to the next: reduce it over the set with ",
           "total, global_norm or global_max, or measure it per parameter");
    }
    return Cast(first, DType::kFloat64);
  }

  Value ValuesByRow(const TableResult& result) const {
    std::vector<Value> scalars;
    for (const RowInProgress& row : rows_) {
      const Value value = row.columns[result.column].dense;
      if (value.element_count() != 1) {
        Fail(NameOf(result), " must be one number for each parameter, but has shape ",
             ShapeToString(value.shape()), " for ", language::Quote(row.row.name));
      }
      scalars.push_back(Cast(value, DType::kFloat64));
    }
    return VectorOf(scalars);
  }

  // Only a scatter that is its base's one reader, and that nothing else reads, can run in place.
  void OverwriteWherePossible() {
    if (candidates_.empty()) return;
    const std::vector<bool> live = LiveNodes(graph_, built_.outputs);
    std::vector<int> readers(graph_.size());
    // Such a run cannot be cancelled, so it may take only so many passes over its inputs.
    constexpr double kMaxPasses = 64;
    double spare_work = 1 << 20;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!live[id]) continue;
      const Node& node = graph_.node(id);
      const auto elements = static_cast<double>(node.type.element_count());
      spare_work += node.op == Op::kInput ? kMaxPasses * elements : -elements;
      if (node.Is(Elementwise::kCheckIndex) || node.op == Op::kMatmul) return;  // These can fail.
      for (const NodeId operand : node.operands) ++readers[operand];
    }
    if (spare_work < 0) return;
    for (const auto [row_number, output] : candidates_) {
      Value& scatter = built_.outputs[output];
      if (readers[scatter.id()] > 0 || readers[scatter.operand(0).id()] > 1) continue;
      if (table_.veto_column) scatter = UnlessVetoed(scatter, rows_[row_number]);
      built_.in_place_outputs.push_back(output);
      for (int i = 0; i < Count(table_.results); ++i) {
        if (table_.results[i].is_on_host()) continue;
        EntrySource& source = built_.wiring.sources[i][row_number];
        if (source.kind == EntrySource::Kind::kDense && source.index == output) {
          source = {EntrySource::Kind::kCell, 0};
        }
      }
    }
  }

  Value UnlessVetoed(Value scatter, const RowInProgress& row) const {
    const Value allowed = Apply(Elementwise::kEqual, row.columns[*table_.veto_column].dense, 0.0);
    const Value updates = scatter.operand(2);
    return Scatter(Combiner::kSum, scatter.operand(0), scatter.operand(1),
                   Select(allowed, updates, FullLike(updates, -0.0)));
  }

  struct Candidate {
    int row_number;
    int output;
  };

  const Table& table_;
  const TableLayout& layout_;
  TableGraph built_;
  Graph& graph_;
  const Value numbers_;
  const Value indices_;
  std::vector<RowInProgress> rows_;
  std::vector<std::vector<RowValue>> cells_;  // The rows' columns before the first stage.
  absl::flat_hash_map<NodeId, int> device_outputs_;
  std::vector<Candidate> candidates_;
};

}  // namespace

absl::StatusOr<TableGraph> BuildTableGraph(const Table& table, const TableLayout& layout) {
  return CatchErrors(
      [&]() -> absl::StatusOr<TableGraph> { return TableBuilder(table, layout).Build(); });
}

}  // namespace gradwire

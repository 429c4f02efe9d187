#include "core/sets/table_layout.h"

#include <algorithm>
#include <utility>

#include "core/base/math.h"

namespace gradwire {
namespace {

std::shared_ptr<const SparseRows> UnionOfRows(const TableRow& row) {
  std::shared_ptr<const SparseRows> first;
  bool is_shared = true;
  for (const Cell& cell : row.cells) {
    if (!cell.entry.is_sparse()) continue;
    if (first == nullptr) first = cell.entry.rows;
    is_shared &= cell.entry.rows == first && cell.entry.is_merged();
  }
  if (is_shared) return first;

  SparseRows all = {.is_merged = true};
  int64_t with_repeats = 0;
  for (const Cell& cell : row.cells) {
    if (!cell.entry.is_sparse()) continue;
    for (const Entry* part : cell.entry.Parts()) {
      MergeRowNumbers(*part->rows, all.numbers);
      with_repeats += std::ssize(part->rows->numbers);
    }
  }
  if (!SparseRows::SavesRoom(std::ssize(all.numbers), row.type.shape[0])) return nullptr;
  // For a fresh gradient the count with repeats follows from shapes, so one plan serves each batch.
  const bool has_room = SparseRows::SavesRoom(with_repeats, row.type.shape[0]);
  all.capacity = SparseRows::CapacityFor(has_room ? with_repeats : std::ssize(all.numbers));
  return std::make_shared<const SparseRows>(std::move(all));
}

}  // namespace

TableLayout::TableLayout(const Table& table) {
  for (const TableStage& stage : table.stages) AddStage(stage);
  rows.reserve(table.rows.size());
  for (const TableRow& row : table.rows) AddRow(row);
}

void TableLayout::AddStage(const TableStage& stage) {
  Stage& layout = stages.emplace_back();
  for (const TableStage::Number& number : stage.numbers) {
    layout.numbers_at.push_back(Count(numbers));
    numbers.insert(numbers.end(), number.values.begin(), number.values.end());
  }
  for (const TableStage::Input& input : stage.inputs) {
    layout.weights_at.push_back(input.weight ? Count(numbers) : kNone);
    if (input.weight) numbers.push_back(*input.weight);
  }
}

void TableLayout::AddRow(const TableRow& row) {
  Row& layout = rows.emplace_back(Row{.compact = UnionOfRows(row)});
  const SparseRows* compact = layout.compact.get();
  if (compact != nullptr) {
    const std::vector<int64_t>& real = compact->numbers;
    layout.count_at = Count(numbers);
    numbers.push_back(static_cast<double>(real.size()));
    // The spare rows add zeros to rows that are touched anyway.
    layout.rows_at = std::ssize(indices);
    for (int64_t i = 0; i < compact->capacity; ++i) {
      indices.push_back(real.empty() ? 0 : real[i % std::ssize(real)]);
    }
  }

  for (const auto& [dtype, entry] : row.cells) {
    Cell& cell = layout.cells.emplace_back();
    if (!entry.is_present()) continue;
    for (const Entry* part : entry.Parts()) {
      buffers.push_back(&part->values);
      if (!part->is_sparse()) continue;
      cell.push_back({.capacity = part->rows->capacity});
      if (part->rows.get() == compact) continue;
      const int64_t room = compact != nullptr ? compact->capacity : row.type.shape[0];
      cell.back().positions_at = AddPositions(*part->rows, compact, room);
    }
  }
}

int64_t TableLayout::AddPositions(const SparseRows& own, const SparseRows* compact, int64_t room) {
  const int64_t start = std::ssize(indices);
  for (const int64_t number : own.numbers) {
    if (compact == nullptr) {
      indices.push_back(number);
    } else {
      const std::vector<int64_t>& all = compact->numbers;
      indices.push_back(std::lower_bound(all.begin(), all.end(), number) - all.begin());
    }
  }
  // Spread out, so that a GPU's atomics don't queue on one row.
  for (int64_t i = std::ssize(own.numbers); i < own.capacity; ++i) indices.push_back(i % room);
  return start;
}

}  // namespace gradwire

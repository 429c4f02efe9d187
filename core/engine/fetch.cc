#include "core/engine/fetch.h"

#include <utility>

#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/engine/table_run.h"

namespace gradwire {
namespace {

void Spend(const SetSnapshot& set, int position, SparseForm form, ReplyBudget& budget) {
  const auto& [name, parameter] = (*set.schema)[position];
  const auto [dtype, entry] = set.CellAt(position);
  if (!entry.is_present()) return budget.Spend(name);
  TensorType type = {dtype, parameter.shape};
  if (entry.is_sparse() && form == SparseForm::kRows) {
    const int64_t count = entry.DistinctRowCount();
    if (SparseRows::SavesRoom(count, type.shape[0])) {
      budget.Spend("", {DType::kInt64, {count}});
      type.shape[0] = count;
    }
  }
  budget.Spend(name, type);
}

FetchedTensor ToFetched(ExportedTensor exported, std::string bytes) {
  FetchedTensor fetched = {std::move(exported.name), HostTensor{exported.type, std::move(bytes)}};
  if (const auto& rows = exported.entry.rows) {
    const int64_t count = std::ssize(rows->numbers);
    fetched.rows = HostTensor::FromIntegers({DType::kInt64, {count}}, rows->numbers);
    fetched.tensor->type.shape[0] = count;
    fetched.tensor->bytes.resize(fetched.tensor->type.size_bytes());
  }
  return fetched;
}

}  // namespace

absl::StatusOr<std::vector<ExportedTensor>> Export(Engine& engine, const SetSnapshot& set,
                                                   absl::Span<const int> positions, SparseForm form,
                                                   CallStats& stats) {
  const bool as_rows = form == SparseForm::kRows;
  Table table = {
      .results = {{.form = as_rows ? TableResult::Form::kGradient : TableResult::Form::kDense}},
      .deterministic = true};
  std::vector<ExportedTensor> exported;
  std::vector<int> converted;
  for (const int position : positions) {
    const auto& [name, type] = (*set.schema)[position];
    const Cell cell = set.CellAt(position);
    if (cell.entry.is_sparse() && !(as_rows && cell.entry.is_merged())) {
      table.rows.push_back({name, type, {cell}});
      converted.push_back(Count(exported));
    }
    exported.push_back({name, {cell.dtype, type.shape}, cell.entry});
  }
  if (converted.empty()) return exported;

  GW_ASSIGN_OR_RETURN(std::vector<TableValue> values, RunTable(engine, table, stats));
  for (int i = 0; i < Count(converted); ++i) {
    exported[converted[i]].entry = std::move(values[0].entries[i]);
  }
  return exported;
}

absl::StatusOr<std::vector<FetchedTensor>> Fetch(Engine& engine, const SetSnapshot& set,
                                                 const Names& names, SparseForm form,
                                                 ReplyBudget budget, CallStats& stats) {
  GW_ASSIGN_OR_RETURN(const std::vector<int> positions, set.schema->Select(names));
  for (const int position : positions) Spend(set, position, form, budget);
  GW_RETURN_IF_ERROR(budget.Check());

  GW_ASSIGN_OR_RETURN(auto exported, Export(engine, set, positions, form, stats));
  std::vector<BufferRef> present;
  for (const ExportedTensor& tensor : exported) {
    if (tensor.entry.is_present()) present.push_back(tensor.entry.values);
  }
  auto downloaded = engine.device().Download(present, stats);
  if (!downloaded.ok()) return DeviceFailure(downloaded.status());

  std::vector<FetchedTensor> fetched;
  fetched.reserve(exported.size());
  auto next = downloaded->begin();
  for (ExportedTensor& tensor : exported) {
    fetched.push_back(tensor.entry.is_present() ? ToFetched(std::move(tensor), std::move(*next++))
                                                : FetchedTensor{.name = std::move(tensor.name)});
  }
  return fetched;
}

}  // namespace gradwire

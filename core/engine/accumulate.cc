#include "core/engine/accumulate.h"

#include <string>
#include <utility>

#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/engine/table_run.h"

namespace gradwire {
namespace {

absl::StatusOr<std::vector<int64_t>> RowNumbers(const ForeignGradient::Tensor& tensor,
                                                const Shape& shape) {
  const TensorType& type = tensor.rows->type;
  if (shape.empty()) return InvalidRequest(Quote(tensor.name), " is a scalar, and has no rows");
  if (!IsInteger(type.dtype) || type.shape.size() != 1) {
    return InvalidRequest("the rows of ", Quote(tensor.name),
                          " must be an integer vector, but are ", type.ToString());
  }
  std::vector<int64_t> numbers = HostTensor{type, std::string(tensor.rows->bytes)}.ToIntegers();
  for (int64_t& number : numbers) {
    if (number < -shape[0] || number >= shape[0]) {
      return Failure(Reason::kIndexOutOfRange, "row ", number, " is out of range for ",
                     Quote(tensor.name), " of shape ", ShapeToString(shape));
    }
    if (number < 0) number += shape[0];
  }
  return numbers;
}

// Checks a foreign gradient's entries against their parameters, and then uploads them.
class ForeignEntries {
 public:
  explicit ForeignEntries(const Schema& schema) : schema_(schema), is_listed_(schema.size()) {}

  absl::Status Check(const ForeignGradient& gradient) {
    for (const ForeignGradient::Tensor& tensor : gradient.tensors) GW_RETURN_IF_ERROR(Add(tensor));
    for (const absl::string_view name : gradient.absent) GW_RETURN_IF_ERROR(List(name).status());
    if (gradient.kept == nullptr) return absl::OkStatus();
    const auto kept = gradient.kept->Snapshot();
    for (int i = 0; i < gradient.kept->schema()->size(); ++i) {
      const auto& [name, type] = (*gradient.kept->schema())[i];
      GW_ASSIGN_OR_RETURN(const int position, List(name));
      GW_RETURN_IF_ERROR(CheckType(position, type, schema_[position].type.shape));
      addends_.push_back({position, {type.dtype, {kept->buffers[i]}}});
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Addend>> Upload(Device& device, CallStats& stats) && {
    auto buffers = device.Upload(bytes_, stats);
    if (!buffers.ok()) return DeviceFailure(buffers.status());
    for (int i = 0; i < Count(*buffers); ++i) addends_[i].cell.entry.values = (*buffers)[i];
    return std::move(addends_);
  }

 private:
  absl::StatusOr<int> List(absl::string_view name) {
    GW_ASSIGN_OR_RETURN(const int position, schema_.Find(name));
    if (is_listed_[position]) return InvalidRequest(Quote(name), " is listed twice");
    is_listed_[position] = true;
    return position;
  }

  absl::Status CheckType(int position, const TensorType& given, const Shape& shape) const {
    const auto& [name, type] = schema_[position];
    if (!IsFloat(type.dtype)) {
      return InvalidRequest(Quote(name), " is ", DTypeName(type.dtype),
                            ", and only float tensors have gradients");
    }
    if (IsFloat(given.dtype) && given.shape == shape) return absl::OkStatus();
    return InvalidRequest("the gradient of ", Quote(name), " must be a float tensor of shape ",
                          ShapeToString(shape), ", but is ", given.ToString());
  }

  absl::Status Add(const ForeignGradient::Tensor& tensor) {
    GW_ASSIGN_OR_RETURN(const int position, List(tensor.name));
    Shape shape = schema_[position].type.shape;
    Entry entry;
    if (tensor.rows) {
      GW_ASSIGN_OR_RETURN(std::vector<int64_t> numbers, RowNumbers(tensor, shape));
      shape[0] = std::ssize(numbers);
      entry = Entry::OfRows(nullptr, std::move(numbers));
    }
    GW_RETURN_IF_ERROR(CheckType(position, tensor.values.type, shape));
    if (schema_[position].type.element_count() == 0) entry = {};  // Nothing to be sparse in.
    addends_.push_back({position, {tensor.values.type.dtype, std::move(entry)}});
    bytes_.push_back(tensor.values.bytes);
    return absl::OkStatus();
  }

  const Schema& schema_;
  std::vector<bool> is_listed_;
  std::vector<Addend> addends_;
  std::vector<absl::string_view> bytes_;  // Of the first addends.
};

// A sparse entry's parts, split into those to add `added` to now and those to leave as they are.
struct Split {
  Entry merged;
  std::shared_ptr<const Entry> left;
};

// Parts of about one size are merged, as in a binary counter. So there are few, and each row is
// copied about as often as the logarithm of the number of additions.
Split SplitForAdding(const Entry& entry, const Entry& added, const Shape& shape) {
  if (!entry.is_sparse() || !added.is_sparse()) return {.merged = entry};
  const auto size_of = [](const Entry* part) { return std::ssize(part->rows->numbers); };
  const auto parts = entry.Parts();
  int64_t all = size_of(&added);
  for (const Entry* part : parts) all += size_of(part);
  if (!SparseRows::SavesRoom(all, shape[0])) return {.merged = entry};

  int taken = 0;
  for (int64_t size = size_of(&added); taken < Count(parts) && size_of(parts[taken]) <= 2 * size;
       ++taken) {
    size += size_of(parts[taken]);
  }
  if (taken == 0) return {.left = std::make_shared<const Entry>(entry)};
  Split split = {.left = parts[taken - 1]->rest};
  for (const Entry* part : absl::MakeConstSpan(parts).first(taken)) {
    auto rest = split.merged.is_present() ? std::make_shared<const Entry>(split.merged) : nullptr;
    split.merged = {part->values, part->rows, std::move(rest)};
  }
  return split;
}

absl::StatusOr<int64_t> VersionOf(const ForeignGradient& gradient, const GradientSet& into) {
  const int64_t latest = into.LatestVersion();
  if (!gradient.version && into.max_staleness()) {
    return InvalidRequest(
        "the accumulator limits staleness, so the gradient needs the version of "
        "the parameters at which it was computed");
  }
  const int64_t version = gradient.version.value_or(latest);
  if (version >= 0 && (version <= latest || into.parameters() == nullptr)) return version;
  return InvalidRequest("the gradient's version is ", version,
                        ", but the parameters have had versions 0 to ", latest);
}

}  // namespace

absl::Status AddEntries(Engine& engine, const Schema& schema, absl::Span<const Addend> addends,
                        const AddOptions& options, std::vector<Entry>& entries, CallStats& stats) {
  Table table = {.results = {{.column = 0}}, .deterministic = options.deterministic};
  std::vector<Entry*> sums;
  for (const auto& [position, cell] : addends) {
    const auto& [name, type] = schema[position];
    const DType dtype = ComputeType(type.dtype);
    auto [merged, left] = SplitForAdding(entries[position], cell.entry, type.shape);
    entries[position] = {cell.entry.values, cell.entry.rows, std::move(left)};
    const bool needs_merging = options.deterministic && cell.entry.is_sparse();
    if (merged.is_present() || options.factor != 1 || cell.dtype != dtype || needs_merging) {
      table.rows.push_back({name, type, {{dtype, std::move(merged)}, cell}});
      sums.push_back(&entries[position]);
    }
  }
  if (table.rows.empty()) return absl::OkStatus();

  GW_ASSIGN_OR_RETURN(TableStage stage,
                      StageOf(engine, "so_far + factor * astype(added, so_far.dtype)", stats));
  stage.inputs = {{"so_far", 0}, {"added", 1}};
  stage.numbers = {{"factor", {options.factor}}};
  stage.outputs = {{.column = 0}};
  table.stages.push_back(std::move(stage));
  GW_ASSIGN_OR_RETURN(const std::vector<TableValue> results, RunTable(engine, table, stats));
  for (int i = 0; i < Count(sums); ++i) {
    sums[i]->values = results[0].entries[i].values;
    sums[i]->rows = results[0].entries[i].rows;
  }
  return absl::OkStatus();
}

absl::StatusOr<Added> AddGradient(Engine& engine, const ForeignGradient& gradient,
                                  Transaction& transaction) {
  GW_RETURN_IF_ERROR(CheckFiniteAndNotNegative("the weight", gradient.weight));
  GradientsRef into = gradient.into;
  if (into == nullptr) {
    GW_ASSIGN_OR_RETURN(into, NewAccumulator(gradient.parameters));
  } else if (gradient.parameters != nullptr) {
    GW_RETURN_IF_ERROR(into->CheckBelongsTo(*gradient.parameters->schema()));
  }
  ForeignEntries entries(*into->schema());
  GW_RETURN_IF_ERROR(entries.Check(gradient));
  GW_ASSIGN_OR_RETURN(const int64_t version, VersionOf(gradient, *into));
  if (gradient.weight == 0) return Added{into, into->Snapshot()->contributions};

  CallStats& stats = transaction.stats();
  GW_ASSIGN_OR_RETURN(const auto addends, std::move(entries).Upload(engine.device(), stats));
  if (gradient.into != nullptr) transaction.Lock({into});
  const Contributions added = Contributions::OfOneGradient(gradient.weight, version);
  GW_RETURN_IF_ERROR(into->CheckFresh(added));
  GradientState state = *into->Snapshot();
  GW_RETURN_IF_ERROR(AddEntries(engine, *into->schema(), addends, {.factor = gradient.weight},
                                state.entries, stats));
  const Contributions total = state.contributions += added;
  if (gradient.into == nullptr) {
    return Added{std::make_shared<GradientSet>(gradient.parameters, std::move(state)), total};
  }
  transaction.Stage(*into, std::move(state));
  return Added{into, total};
}

}  // namespace gradwire

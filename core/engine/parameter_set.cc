#include "core/engine/parameter_set.h"

#include <numeric>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/engine/plan_key.h"

namespace gradwire {
namespace {

absl::StatusOr<std::vector<bool>> TrainableFlags(const Schema& schema, const Names& frozen) {
  std::vector<bool> trainable(schema.size());
  for (int i = 0; i < schema.size(); ++i) trainable[i] = IsFloat(schema[i].type.dtype);
  for (const absl::string_view name : frozen) {
    GW_ASSIGN_OR_RETURN(const int position, schema.Find(name));
    trainable[position] = false;
  }
  return trainable;
}

absl::StatusOr<std::shared_ptr<const Schema>> SchemaOf(absl::Span<const DeviceTensor> tensors) {
  std::vector<Schema::Entry> entries;
  entries.reserve(tensors.size());
  for (const DeviceTensor& tensor : tensors) entries.push_back({tensor.name, tensor.type});
  return Schema::Create(std::move(entries));
}

ParametersRef Adopt(std::shared_ptr<const Schema> schema, std::vector<DeviceTensor> tensors,
                    std::vector<bool> trainable) {
  ParameterState state = {.trainable = std::move(trainable)};
  state.buffers.reserve(tensors.size());
  for (DeviceTensor& tensor : tensors) state.buffers.push_back(std::move(tensor.buffer));
  return std::make_shared<ParameterSet>(std::move(schema), std::move(state));
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Schema>> Schema::Create(std::vector<Entry> entries) {
  std::shared_ptr<Schema> schema(new Schema());
  schema->entries_ = std::move(entries);
  PlanKey key;
  for (int i = 0; i < schema->size(); ++i) {
    const Entry& entry = schema->entries_[i];
    GW_RETURN_IF_ERROR(CheckName(entry.name));
    if (!schema->positions_.emplace(entry.name, i).second) {
      return InvalidRequest("two tensors are named ", Quote(entry.name));
    }
    key.Add(entry.name, entry.type);
  }
  schema->signature_ = key.bytes();
  return schema;
}

absl::StatusOr<int> Schema::Find(absl::string_view name) const {
  if (const auto found = positions_.find(name); found != positions_.end()) return found->second;
  constexpr size_t kMaxListed = 8;
  const std::string listed =
      absl::StrJoin(absl::MakeConstSpan(entries_).subspan(0, kMaxListed), ", ",
                    [](std::string* text, const Entry& entry) { text->append(Quote(entry.name)); });
  return InvalidRequest("the parameter set has no tensor named ", Quote(name), "; it has ",
                        entries_.empty() ? "none" : listed,
                        entries_.size() > kMaxListed ? " and more" : "");
}

absl::StatusOr<std::vector<int>> Schema::Select(const Names& names) const {
  std::vector<int> positions;
  if (names.empty()) {
    positions.resize(size());
    std::iota(positions.begin(), positions.end(), 0);
    return positions;
  }
  std::vector<bool> seen(size());
  for (const absl::string_view name : names) {
    GW_ASSIGN_OR_RETURN(const int position, Find(name));
    if (seen[position]) return InvalidRequest(Quote(name), " is listed twice");
    seen[position] = true;
    positions.push_back(position);
  }
  return positions;
}

absl::StatusOr<ParametersRef> UploadParameters(Device& device, absl::Span<const NamedView> tensors,
                                               const Names& frozen, CallStats& stats) {
  std::vector<Schema::Entry> entries;
  std::vector<absl::string_view> bytes;
  for (const NamedView& named : tensors) {
    entries.push_back({std::string(named.name), named.tensor.type});
    bytes.push_back(named.tensor.bytes);
  }
  GW_ASSIGN_OR_RETURN(auto schema, Schema::Create(std::move(entries)));
  GW_ASSIGN_OR_RETURN(std::vector<bool> trainable, TrainableFlags(*schema, frozen));
  auto buffers = device.Upload(bytes, stats);
  if (!buffers.ok()) return DeviceFailure(buffers.status());
  return std::make_shared<ParameterSet>(
      std::move(schema),
      ParameterState{.buffers = *std::move(buffers), .trainable = std::move(trainable)});
}

absl::StatusOr<ParametersRef> AdoptParameters(std::vector<DeviceTensor> tensors,
                                              const Names& frozen) {
  GW_ASSIGN_OR_RETURN(auto schema, SchemaOf(tensors));
  GW_ASSIGN_OR_RETURN(std::vector<bool> trainable, TrainableFlags(*schema, frozen));
  return Adopt(std::move(schema), std::move(tensors), std::move(trainable));
}

absl::StatusOr<ParametersRef> AdoptFrozen(std::vector<DeviceTensor> tensors) {
  GW_ASSIGN_OR_RETURN(auto schema, SchemaOf(tensors));
  std::vector<bool> trainable(tensors.size(), false);
  return Adopt(std::move(schema), std::move(tensors), std::move(trainable));
}

absl::StatusOr<ParameterState> SetTrainable(const ParametersRef& parameters, const Names& names,
                                            bool trainable, Transaction& transaction) {
  const Schema& schema = *parameters->schema();
  GW_ASSIGN_OR_RETURN(const std::vector<int> positions, schema.Select(names));
  transaction.Lock({parameters});
  ParameterState state = *parameters->Snapshot();
  for (const int position : positions) {
    const auto& [name, type] = schema[position];
    if (IsFloat(type.dtype)) {
      state.trainable[position] = trainable;
    } else if (trainable && !names.empty()) {
      return InvalidRequest(Quote(name), " is ", DTypeName(type.dtype),
                            ", and only a float tensor can be trainable");
    }
  }
  transaction.Stage(*parameters, state);
  return state;
}

}  // namespace gradwire

#include "core/engine/parameter_set.h"

#include <utility>

#include "absl/container/flat_hash_set.h"
#include "core/base/status.h"
#include "core/engine/errors.h"

namespace gradwire {
namespace {

absl::StatusOr<std::vector<bool>> TrainableFlags(const Schema& schema, const Names& frozen) {
  std::vector<bool> trainable(schema.size());
  for (int i = 0; i < schema.size(); ++i) {
    trainable[i] = IsFloat(schema[i].type.dtype) && !schema.fixed()[i];
  }
  if (frozen.empty()) return trainable;
  GW_ASSIGN_OR_RETURN(const std::vector<int> positions, schema.Select(frozen));
  for (const int position : positions) trainable[position] = false;
  return trainable;
}

absl::StatusOr<SchemaRef> SchemaOf(absl::Span<const DeviceTensor> tensors,
                                   const std::vector<bool>& is_fixed = {}) {
  std::vector<Schema::Entry> entries;
  entries.reserve(tensors.size());
  for (const DeviceTensor& tensor : tensors) entries.push_back({tensor.name, tensor.type});
  return Schema::Create(std::move(entries), {}, is_fixed);
}

ParametersRef Adopt(SchemaRef schema, std::vector<DeviceTensor> tensors,
                    std::vector<bool> trainable) {
  ParameterState state = {.trainable = std::move(trainable)};
  state.buffers.reserve(tensors.size());
  for (DeviceTensor& tensor : tensors) state.buffers.push_back(std::move(tensor.buffer));
  return std::make_shared<ParameterSet>(std::move(schema), std::move(state));
}

}  // namespace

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
                                              const Names& frozen,
                                              const std::vector<bool>& is_fixed) {
  GW_ASSIGN_OR_RETURN(auto schema, SchemaOf(tensors, is_fixed));
  GW_ASSIGN_OR_RETURN(std::vector<bool> trainable, TrainableFlags(*schema, frozen));
  return Adopt(std::move(schema), std::move(tensors), std::move(trainable));
}

absl::StatusOr<ParametersRef> AdoptFrozen(std::vector<DeviceTensor> tensors) {
  GW_ASSIGN_OR_RETURN(auto schema, SchemaOf(tensors));
  std::vector<bool> trainable(tensors.size(), false);
  return Adopt(std::move(schema), std::move(tensors), std::move(trainable));
}

absl::StatusOr<ParametersRef> Clone(const Schema& schema, ParameterState state) {
  GW_ASSIGN_OR_RETURN(SchemaRef own, Schema::Create(schema.entries(), {}, schema.fixed()));
  state.version = 0;
  return std::make_shared<ParameterSet>(std::move(own), std::move(state));
}

absl::StatusOr<ParameterState> SetTrainable(const ParametersRef& parameters, const Names& names,
                                            bool trainable, Transaction& transaction) {
  const Schema& schema = *parameters->schema();
  GW_ASSIGN_OR_RETURN(const std::vector<int> positions,
                      trainable ? schema.SelectFloats(names) : schema.Select(names));
  transaction.Lock({parameters});
  ParameterState state = *parameters->Snapshot();
  const absl::flat_hash_set<absl::string_view> named(names.begin(), names.end());
  for (const int position : positions) {
    const bool stays_frozen = schema.fixed()[position] && !named.contains(schema[position].name);
    if (!trainable || !stays_frozen) state.trainable[position] = trainable;
  }
  transaction.Stage(*parameters, state);
  return state;
}

}  // namespace gradwire

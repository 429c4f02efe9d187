#include "core/engine/fetch.h"

#include <utility>

#include "core/base/status.h"
#include "core/engine/errors.h"

namespace gradwire {
namespace {

using TypeOfBuffer = TensorType (*)(const TensorType& parameter);

absl::StatusOr<std::vector<FetchedTensor>> FetchBuffers(Device& device, const Schema& schema,
                                                        absl::Span<const BufferRef> buffers,
                                                        TypeOfBuffer type_of, const Names& names,
                                                        ReplyBudget budget, CallStats& stats) {
  GW_ASSIGN_OR_RETURN(const std::vector<int> positions, schema.Select(names));
  std::vector<FetchedTensor> fetched;
  std::vector<BufferRef> present;
  for (const int position : positions) {
    FetchedTensor& entry = fetched.emplace_back(FetchedTensor{.name = schema[position].name});
    if (buffers[position] == nullptr) {
      budget.Spend(entry.name);
      continue;
    }
    entry.tensor = HostTensor{.type = type_of(schema[position].type)};
    budget.Spend(entry.name, entry.tensor->type);
    present.push_back(buffers[position]);
  }
  GW_RETURN_IF_ERROR(budget.Check());

  auto downloaded = device.Download(present, stats);
  if (!downloaded.ok()) return DeviceFailure(downloaded.status());
  auto next = downloaded->begin();
  for (FetchedTensor& entry : fetched) {
    if (entry.tensor) entry.tensor->bytes = std::move(*next++);
  }
  return fetched;
}

}  // namespace

absl::StatusOr<std::vector<FetchedTensor>> Fetch(Device& device, const Schema& schema,
                                                 const ParameterState& state, const Names& names,
                                                 ReplyBudget budget, CallStats& stats) {
  const TypeOfBuffer same_type = [](const TensorType& type) { return type; };
  return FetchBuffers(device, schema, state.buffers, same_type, names, budget, stats);
}

absl::StatusOr<std::vector<FetchedTensor>> Fetch(Device& device, const Schema& schema,
                                                 const GradientState& state, const Names& names,
                                                 ReplyBudget budget, CallStats& stats) {
  return FetchBuffers(device, schema, state.entries, GradientType, names, budget, stats);
}

}  // namespace gradwire

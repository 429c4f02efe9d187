#include "core/engine/tape.h"

#include <utility>

#include "core/engine/errors.h"

namespace gradwire {

absl::StatusOr<Call> WithInputsUploaded(Device& device, Call call, CallStats& stats) {
  std::vector<absl::string_view> bytes;
  bytes.reserve(call.inputs.size());
  for (const InlineInput& input : call.inputs) bytes.push_back(input.tensor.bytes);
  auto buffers = device.Upload(bytes, stats);
  if (!buffers.ok()) return DeviceFailure(buffers.status());
  for (int i = 0; i < Count(bytes); ++i) call.inputs[i].tensor.buffer = std::move((*buffers)[i]);
  return call;
}

Call CallOf(const TapeRef& tape) {
  Call call = {.graph = tape->graph,
               .constants = tape->constants,
               .seed = tape->seed,
               .arithmetic = tape->arithmetic,
               .tape = tape};
  for (const Tape::Set& set : tape->sets) call.bindings.push_back({set.parameters, set.prefix});
  for (const auto& [tensor, overrides, deciding_bytes] : tape->inputs) {
    call.inputs.push_back({tensor.name, {tensor.type, deciding_bytes, tensor.buffer}, overrides});
  }
  return call;
}

}  // namespace gradwire

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/engine/schema.h"
#include "core/engine/tensors.h"
#include "core/engine/transaction.h"

namespace gradwire {

// Each vector is in the schema's order.
struct ParameterState {
  std::vector<BufferRef> buffers;
  std::vector<bool> trainable;  // Only ever of a float tensor.
  int64_t version = 0;          // How often its trainable values were changed.
};

class ParameterSet : public Shared<ParameterState> {
 public:
  ParameterSet(SchemaRef schema, ParameterState state)
      : Shared(std::move(state)), schema_(std::move(schema)) {}

  const SchemaRef& schema() const { return schema_; }

 private:
  const SchemaRef schema_;
};

using ParametersRef = std::shared_ptr<ParameterSet>;

struct NamedView {
  absl::string_view name;
  TensorView tensor;
};

// In both, float tensors that aren't named in `frozen` are trainable. `is_fixed` is empty, or
// has the schema's `fixed`.
absl::StatusOr<ParametersRef> UploadParameters(Device& device, absl::Span<const NamedView> tensors,
                                               const Names& frozen, CallStats& stats);
absl::StatusOr<ParametersRef> AdoptParameters(std::vector<DeviceTensor> tensors,
                                              const Names& frozen,
                                              const std::vector<bool>& is_fixed = {});
// A set in which every tensor is frozen.
absl::StatusOr<ParametersRef> AdoptFrozen(std::vector<DeviceTensor> tensors);

// New parameters with these names, types and values, at version 0. They share the buffers.
absl::StatusOr<ParametersRef> Clone(const Schema& schema, ParameterState state);

// No names means all the float tensors that aren't fixed. Returns the staged state.
absl::StatusOr<ParameterState> SetTrainable(const ParametersRef& parameters, const Names& names,
                                            bool trainable, Transaction& transaction);

}  // namespace gradwire

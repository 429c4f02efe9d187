#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/base/math.h"
#include "core/engine/tensors.h"
#include "core/engine/transaction.h"

namespace gradwire {

using Names = std::vector<absl::string_view>;

// The names and types of one set's tensors. Immutable. A parameter's identity is its schema's
// address with its position there, so neither equal names nor equal values make two the same.
class Schema {
 public:
  struct Entry {
    std::string name;
    TensorType type;
  };

  // Refuses bad and repeated names.
  static absl::StatusOr<std::shared_ptr<const Schema>> Create(std::vector<Entry> entries);

  int size() const { return Count(entries_); }
  const Entry& operator[](int position) const { return entries_[position]; }

  absl::StatusOr<int> Find(absl::string_view name) const;
  // The positions of distinct names, in their order. No names means all positions.
  absl::StatusOr<std::vector<int>> Select(const Names& names) const;

  // For plans' keys: equal for schemas with the same names and types in the same order.
  const std::string& signature() const { return signature_; }

 private:
  Schema() = default;

  std::vector<Entry> entries_;
  absl::flat_hash_map<absl::string_view, int> positions_;
  std::string signature_;
};

// Each vector is in the schema's order.
struct ParameterState {
  std::vector<BufferRef> buffers;
  std::vector<bool> trainable;  // Only ever of a float tensor.
  int64_t version = 0;          // The number of optimizer steps.
};

class ParameterSet : public Shared<ParameterState> {
 public:
  ParameterSet(std::shared_ptr<const Schema> schema, ParameterState state)
      : Shared(std::move(state)), schema_(std::move(schema)) {}

  const std::shared_ptr<const Schema>& schema() const { return schema_; }

 private:
  const std::shared_ptr<const Schema> schema_;
};

using ParametersRef = std::shared_ptr<ParameterSet>;

struct NamedView {
  absl::string_view name;
  TensorView tensor;
};

// In both, float tensors that aren't named in `frozen` are trainable.
absl::StatusOr<ParametersRef> UploadParameters(Device& device, absl::Span<const NamedView> tensors,
                                               const Names& frozen, CallStats& stats);
absl::StatusOr<ParametersRef> AdoptParameters(std::vector<DeviceTensor> tensors,
                                              const Names& frozen);
// A set in which every tensor is frozen.
absl::StatusOr<ParametersRef> AdoptFrozen(std::vector<DeviceTensor> tensors);

// No names means all the float tensors. Returns the staged state.
absl::StatusOr<ParameterState> SetTrainable(const ParametersRef& parameters, const Names& names,
                                            bool trainable, Transaction& transaction);

}  // namespace gradwire

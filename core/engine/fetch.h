// Reads sets out. No names means all, in the schema's order.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/engine/any_set.h"
#include "core/engine/engine.h"
#include "core/engine/tensors.h"

namespace gradwire {

// The form in which an entry that is sparse by rows leaves.
enum class SparseForm : uint8_t { kWhole, kRows };

struct ExportedTensor {
  std::string name;
  TensorType type;  // Of the whole entry.
  // A sparse one has ascending row numbers, and its buffer begins with those rows.
  Entry entry;
};

// The entries at `positions`, still on the device. Reading twice gives the same bits.
absl::StatusOr<std::vector<ExportedTensor>> Export(Engine& engine, const SetSnapshot& set,
                                                   absl::Span<const int> positions, SparseForm form,
                                                   CallStats& stats);

// The same on the host, in one download.
absl::StatusOr<std::vector<FetchedTensor>> Fetch(Engine& engine, const SetSnapshot& set,
                                                 const Names& names, SparseForm form,
                                                 ReplyBudget budget, CallStats& stats);

}  // namespace gradwire

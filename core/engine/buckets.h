#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/device/communicator.h"
#include "core/engine/engine.h"
#include "core/engine/fetch.h"

namespace gradwire {

// What all ranks' entries for one parameter cover together.
struct Coverage {
  bool is_dense = false;
  std::optional<std::vector<int64_t>> rows;  // Of the sparse ones, ascending.
};

// A gradient set copied into a bucket for each type, laid out alike on every rank.
class Buckets {
 public:
  // Sparse entries are merged. With `narrows`, float32 is held as bfloat16.
  static absl::StatusOr<Buckets> Pack(Engine& engine, absl::Span<const ExportedTensor> entries,
                                      std::vector<Coverage> coverage, bool narrows,
                                      CallStats& stats);

  absl::Span<const Bucket> buckets() const { return buckets_; }

  // The entries that the buckets now hold, as parts of them.
  absl::StatusOr<std::vector<Entry>> Unpack(Engine& engine, CallStats& stats) &&;

 private:
  // An entry's place. One that no rank has is in no bucket.
  struct Place {
    int bucket = -1;
    int64_t start = 0;
    TensorType type;
    std::shared_ptr<const SparseRows> rows;
  };

  void LayOut(absl::Span<const ExportedTensor> entries, std::vector<Coverage> coverage);
  std::vector<Value> Build(Graph& graph, absl::Span<const ExportedTensor> entries) const;

  std::vector<Place> places_;
  std::vector<TensorType> types_;  // Of the buckets, before any narrowing.
  std::vector<Bucket> buckets_;
};

}  // namespace gradwire

#include "client/cpp/shards.h"

#include <cmath>
#include <numeric>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/status.h"

namespace gradwire::client {

absl::StatusOr<std::vector<Shard>> CutIntoShards(const NamedTensors& batch,
                                                 absl::Span<const double> shares) {
  if (batch.empty()) return InvalidRequest("the batch has no tensors");
  for (const auto& [name, tensor] : batch) {
    const Shape& shape = tensor.shape();
    if (!shape.empty() && shape[0] > 0 && shape[0] == batch[0].second.shape()[0] &&
        tensor.bytes().size() % shape[0] == 0)
      continue;
    return InvalidRequest(absl::StrCat(
        "'", absl::CEscape(name),
        "' needs a first axis of examples, as long as the rest of the batch's and not empty"));
  }
  const int64_t length = batch[0].second.shape()[0];
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  std::vector<Shard> shards;
  double so_far = 0;
  int64_t start = 0;
  for (const double share : shares) {
    so_far += share;
    const int64_t end = std::llround(static_cast<double>(length) * (so_far / total));
    Shard& shard = shards.emplace_back(Shard{.length = end - start});
    for (const auto& [name, tensor] : batch) {
      const size_t row_bytes = tensor.bytes().size() / length;
      Shape shape = tensor.shape();
      shape[0] = shard.length;
      shard.tensors.emplace_back(
          name,
          Tensor(tensor.dtype(), shape,
                 std::string(tensor.bytes().substr(start * row_bytes, shard.length * row_bytes))));
    }
    start = end;
  }
  return shards;
}

}  // namespace gradwire::client

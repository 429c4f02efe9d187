#include "core/engine/tensors.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "core/engine/errors.h"

namespace gradwire {
namespace {

// Upper bounds on what surrounds the elements: tags, lengths and a shape for each tensor, and
// statistics and handles for the whole reply.
constexpr int64_t kEntryOverheadBytes = 128;
constexpr int64_t kReplyOverheadBytes = 256;

}  // namespace

absl::Status CheckName(absl::string_view name) {
  if (name.empty()) return InvalidRequest("a tensor has no name");
  if (name.size() > kMaxNameBytes) {
    return InvalidRequest("the name ", Quote(name), " is longer than ", kMaxNameBytes, " bytes");
  }
  return absl::OkStatus();
}

absl::Status CheckOutputNames(absl::Span<const absl::string_view> names) {
  absl::flat_hash_set<absl::string_view> seen;
  for (const absl::string_view name : names) {
    if (name.empty()) return InvalidRequest("an output has no name");
    if (!seen.insert(name).second) return InvalidRequest(Quote(name), " is asked for twice");
  }
  return absl::OkStatus();
}

void ReplyBudget::Spend(absl::string_view name, const TensorType& type) {
  Spend(name);
  SpendBytes(type.element_count() * element_bytes_[static_cast<int>(type.dtype)]);
}

void ReplyBudget::Spend(absl::string_view name) {
  SpendBytes(kEntryOverheadBytes + static_cast<int64_t>(name.size()));
}

void ReplyBudget::SpendBytes(int64_t size_bytes) {
  constexpr int64_t kSaturatedBytes = int64_t{1} << 62;
  spent_bytes_ = std::min(spent_bytes_ + size_bytes, kSaturatedBytes);
}

absl::Status ReplyBudget::Check() const {
  const int64_t size_bytes = spent_bytes_ + kReplyOverheadBytes;
  if (size_bytes <= max_bytes_) return absl::OkStatus();
  return Failure(Reason::kReplyTooLarge, "the reply could take ", size_bytes,
                 " bytes, and the limit is ", max_bytes_,
                 ": keep the tensors on the server and fetch them with Download, ask for fewer, or "
                 "raise format.max_bytes with the client's own limit");
}

}  // namespace gradwire

#include "core/engine/schema.h"

#include <atomic>
#include <numeric>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/str_join.h"
#include "absl/types/span.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/engine/name_pattern.h"
#include "core/engine/plan_key.h"
#include "core/engine/tensors.h"

namespace gradwire {
namespace {

// Patterns times tensors.
constexpr int64_t kMaxPatternTrials = 10'000'000;

std::vector<Schema::Identity> NewIdentities(int count) {
  static std::atomic<Schema::Identity> next =
      absl::Uniform<int64_t>(absl::BitGen(), 0, int64_t{1} << 62);
  std::vector<Schema::Identity> identities(count);
  std::iota(identities.begin(), identities.end(), next.fetch_add(count));
  return identities;
}

}  // namespace

absl::StatusOr<SchemaRef> Schema::Create(std::vector<Entry> entries,
                                         std::vector<Identity> identities, std::vector<bool> fixed,
                                         std::optional<Identity> id) {
  std::shared_ptr<Schema> schema(new Schema());
  schema->id_ = id ? *id : NewIdentities(1).front();
  schema->entries_ = std::move(entries);
  schema->identities_ = identities.empty() ? NewIdentities(schema->size()) : std::move(identities);
  schema->fixed_ = std::move(fixed);
  schema->fixed_.resize(schema->size());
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

std::string Schema::ListNames() const {
  constexpr size_t kMaxListed = 8;
  if (entries_.empty()) return "none";
  const std::string listed =
      absl::StrJoin(absl::MakeConstSpan(entries_).subspan(0, kMaxListed), ", ",
                    [](std::string* text, const Entry& entry) { text->append(Quote(entry.name)); });
  return entries_.size() > kMaxListed ? listed + " and more" : listed;
}

absl::StatusOr<int> Schema::Find(absl::string_view name) const {
  if (const auto found = positions_.find(name); found != positions_.end()) return found->second;
  return InvalidRequest("the parameter set has no tensor named ", Quote(name), "; it has ",
                        ListNames());
}

absl::StatusOr<std::vector<int>> Schema::Select(const Names& names) const {
  return Select(names, false);
}

absl::StatusOr<std::vector<int>> Schema::SelectFloats(const Names& names) const {
  return Select(names, true);
}

absl::StatusOr<std::vector<int>> Schema::Select(const Names& names, bool only_floats) const {
  std::vector<int> positions;
  std::vector<bool> is_taken(size());
  const auto take = [&](int position) {
    if (only_floats && !IsFloat(entries_[position].type.dtype)) return false;
    if (!is_taken[position]) positions.push_back(position);
    is_taken[position] = true;
    return true;
  };
  for (int i = 0; names.empty() && i < size(); ++i) take(i);

  std::vector<bool> is_named(size());
  int64_t trials = 0;
  for (const absl::string_view name : names) {
    if (positions_.contains(name) || !IsPattern(name)) {
      GW_ASSIGN_OR_RETURN(const int position, Find(name));
      if (is_named[position]) return InvalidRequest(Quote(name), " is listed twice");
      is_named[position] = true;
      if (take(position)) continue;
      return InvalidRequest(Quote(name), " is ", DTypeName(entries_[position].type.dtype),
                            ", and only float tensors have gradients");
    }
    GW_RETURN_IF_ERROR(CheckName(name));
    trials += size();
    if (trials > kMaxPatternTrials) {
      return Failure(Reason::kLimitExceeded, "the patterns times the tensors are more than ",
                     kMaxPatternTrials, ": list the names themselves");
    }
    bool matched = false;
    for (int i = 0; i < size(); ++i) matched |= MatchesPattern(entries_[i].name, name) && take(i);
    if (matched) continue;
    return InvalidRequest("the pattern ", Quote(name), " matches no ", only_floats ? "float " : "",
                          "tensor; the set has ", ListNames());
  }
  return positions;
}

}  // namespace gradwire

#include "server/handle_table.h"

#include <unistd.h>

#include <cerrno>
#include <optional>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "core/engine/errors.h"
#include "server/shrink.h"

namespace gradwire::server {
namespace {

// From the kernel's cryptographic generator, asked once for several tokens.
absl::StatusOr<std::string> RandomToken() {
  constexpr size_t kTokenBytes = 16;
  thread_local std::array<char, 256> bytes;  // The most that getentropy gives.
  thread_local size_t unused_bytes = 0;
  if (unused_bytes == 0) {
    if (getentropy(bytes.data(), bytes.size()) != 0) {
      return Failure(Reason::kServerFault, "the system gave no random bytes: error ", errno);
    }
    unused_bytes = bytes.size();
  }
  unused_bytes -= kTokenBytes;
  return absl::BytesToHexString({&bytes[unused_bytes], kTokenBytes});
}

std::optional<size_t> KindOf(absl::string_view handle) {
  for (size_t kind = 0; kind < kKindNames.size(); ++kind) {
    const absl::string_view name = kKindNames[kind];
    if (absl::StartsWith(handle, name) && absl::StartsWith(handle.substr(name.size()), "-")) {
      return kind;
    }
  }
  return std::nullopt;
}

absl::Status NotFound(absl::string_view handle) {
  if (handle.empty()) return InvalidRequest("a handle is required, but the field is empty");
  const std::optional<size_t> kind = KindOf(handle);
  if (!kind) {
    return Failure(Reason::kHandleNotFound, "unknown handle ", Quote(handle),
                   ": it is not one that a server gave out");
  }
  if (kind == kLeaseKind) {
    return Failure(Reason::kLeaseNotFound, "unknown lease ", Quote(handle),
                   ": it has expired, was revoked, or is from before the server restarted");
  }
  return Failure(Reason::kHandleNotFound, "unknown handle ", Quote(handle),
                 ": it was released, its lease has ended, it expired while idle, or it is from "
                 "before the server restarted");
}

// What objects share counts for each, since any of them may be the last to hold it.
int64_t HostBytesOf(const Object& object) {
  struct Measure {
    int64_t operator()(const Lease& /*lease*/) const { return 0; }
    int64_t operator()(const GraphRef& graph) const { return graph->footprint_bytes(); }
    int64_t operator()(const ParametersRef& set) const { return set->schema()->footprint_bytes(); }
    int64_t operator()(const GradientsRef& set) const { return set->schema()->footprint_bytes(); }
    int64_t operator()(const OptimizerRef& optimizer) const {
      return 2 * (*this)(optimizer->parameters());
    }
    int64_t operator()(const TapeRef& tape) const {
      int64_t bytes = (*this)(tape->graph);
      for (const Tape::Set& set : tape->sets) bytes += (*this)(set.parameters);
      return bytes;
    }
  };
  return std::visit(Measure(), object);
}

}  // namespace

absl::Status HandleTable::CheckKind(absl::string_view handle, size_t kind) {
  if (handle.empty()) {
    return InvalidRequest("the ", kKindNames[kind], " handle is required, but the field is empty");
  }
  const std::optional<size_t> found = KindOf(handle);
  if (!found || found == kind) return absl::OkStatus();
  return Failure(Reason::kWrongHandleKind, Quote(handle), " is a handle of the kind ",
                 kKindNames[*found], ", where the kind ", kKindNames[kind], " is needed");
}

absl::string_view HandleTable::KindNameOf(absl::string_view handle) {
  const std::optional<size_t> kind = KindOf(handle);
  return kind ? kKindNames[*kind] : "";
}

absl::Status HandleTable::CheckIsLease(absl::string_view handle) {
  return CheckKind(handle, kLeaseKind);
}

absl::Status HandleTable::CheckIsNotLease(absl::string_view handle) {
  if (KindOf(handle) != kLeaseKind) return absl::OkStatus();
  return Failure(Reason::kWrongHandleKind, Quote(handle),
                 " is a lease, where an object's handle is needed");
}

absl::StatusOr<std::string> HandleTable::NewHandle(const Object& object) {
  GW_ASSIGN_OR_RETURN(const std::string token, RandomToken());
  const absl::MutexLock lock(&mutex_);
  // Apart, since a client needs a lease even to release an object.
  const bool is_lease = object.index() == kLeaseKind;
  const int64_t leases = counts_[kLeaseKind];
  if ((is_lease ? leases : std::ssize(entries_) - leases) >= options_.max_handles) {
    return Failure(Reason::kLimitExceeded, "the tenant holds its limit of ", options_.max_handles,
                   is_lease ? " leases: close some clients" : " handles: release some");
  }
  if (const int64_t bytes = HostBytesOf(object); host_bytes_ + bytes > options_.max_host_bytes) {
    return Failure(Reason::kLimitExceeded, "over the limit of ", options_.max_host_bytes,
                   " bytes of the host's memory for a tenant's graphs and sets: about ", bytes,
                   " more are needed, with ", host_bytes_, " in use");
  }
  return absl::StrCat(kKindNames[object.index()], "-", token);
}

void HandleTable::Add(const std::string& handle, Object object, absl::string_view lease) {
  const absl::MutexLock lock(&mutex_);
  Term* term = nullptr;
  if (const Lease* granted = std::get_if<Lease>(&object)) {
    term = StartTerm(granted->ttl);
  } else if (lease.empty()) {
    term = StartTerm(options_.idle_timeout);
  } else if (const Entry* owner = FindLive(lease)) {
    term = owner->term;
  } else {
    return;
  }
  ++counts_[object.index()];
  host_bytes_ += HostBytesOf(object);
  entries_.emplace(handle, Entry{std::move(object), term});
  term->handles.insert(handle);
}

HandleTable::NameLock::NameLock(HandleTable& table, absl::string_view name)
    : table_(table), name_(name) {
  const absl::MutexLock lock(&table_.mutex_);
  while (!table_.locked_names_.insert(name_).second) table_.name_unlocked_.Wait(&table_.mutex_);
}

HandleTable::NameLock::~NameLock() {
  const absl::MutexLock lock(&table_.mutex_);
  table_.locked_names_.erase(name_);
  table_.name_unlocked_.SignalAll();
}

void HandleTable::AddNamed(const std::string& handle, Object object, const NameLock& name_lock) {
  const absl::MutexLock lock(&mutex_);
  if (const auto* parameters = std::get_if<ParametersRef>(&object)) {
    named_schemas_.insert((*parameters)->schema().get());
  }
  ++counts_[object.index()];
  host_bytes_ += HostBytesOf(object);
  entries_.emplace(handle, Entry{.object = std::move(object), .name = name_lock.name()});
  handles_by_name_.emplace(name_lock.name(), handle);
  damage_by_name_.erase(name_lock.name());
}

std::optional<ObjectWithHandle> HandleTable::FindNamed(absl::string_view name) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = handles_by_name_.find(name);
  if (found == handles_by_name_.end()) return std::nullopt;
  return ObjectWithHandle{found->second, entries_.at(found->second).object};
}

std::string HandleTable::NameOf(absl::string_view handle) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = entries_.find(handle);
  return found == entries_.end() ? "" : found->second.name;
}

std::vector<NameAndHandle> HandleTable::ListNames(absl::string_view after, int count) const {
  std::vector<NameAndHandle> names;
  const absl::MutexLock lock(&mutex_);
  for (auto next = handles_by_name_.upper_bound(after);
       next != handles_by_name_.end() && std::ssize(names) < count; ++next) {
    names.push_back({next->first, next->second});
  }
  return names;
}

bool HandleTable::IsOfNamedParameters(const Schema& schema) const {
  const absl::MutexLock lock(&mutex_);
  return named_schemas_.contains(&schema);
}

NamedObjects HandleTable::AllNamed() const {
  NamedObjects named;
  const absl::MutexLock lock(&mutex_);
  for (const auto& [name, handle] : handles_by_name_) {
    named.objects.emplace_back(name, entries_.at(handle).object);
  }
  for (const auto& [name, damage] : damage_by_name_) named.damaged.insert(name);
  return named;
}

void HandleTable::MarkDamaged(const std::string& name, absl::Status damage) {
  const absl::MutexLock lock(&mutex_);
  damage_by_name_[name] = std::move(damage);
}

void HandleTable::MarkAllDamaged(absl::Status damage) {
  const absl::MutexLock lock(&mutex_);
  damage_to_all_ = std::move(damage);
}

absl::Status HandleTable::CheckNotDamaged(const std::string& name) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = damage_by_name_.find(name);
  return found == damage_by_name_.end() ? damage_to_all_ : found->second;
}

absl::StatusOr<Object> HandleTable::FindAny(absl::string_view handle) {
  const absl::MutexLock lock(&mutex_);
  const Entry* entry = FindLive(handle);
  if (entry == nullptr) return NotFound(handle);
  return entry->object;
}

void HandleTable::Release(absl::string_view handle) {
  std::vector<Object> removed;
  const absl::MutexLock lock(&mutex_);
  const auto found = entries_.find(handle);
  if (found == entries_.end()) return;
  if (found->second.term == nullptr) {
    handles_by_name_.erase(found->second.name);
    if (const auto* parameters = std::get_if<ParametersRef>(&found->second.object)) {
      named_schemas_.erase((*parameters)->schema().get());
    }
    removed.push_back(Remove(handle));
    return;
  }
  Term& term = *found->second.term;
  if (found->second.object.index() == kLeaseKind || term.handles.size() == 1) {
    EndTerm(term, removed);
  } else {
    removed.push_back(Remove(handle));
    term.handles.erase(handle);
  }
}

void HandleTable::Sweep() {
  std::vector<Object> removed;
  const absl::MutexLock lock(&mutex_);
  const Clock::time_point now = options_.now();
  while (!terms_.empty() && terms_.begin()->first <= now) {
    Term& term = *terms_.begin()->second;
    if (term.deadline <= now) {
      EndTerm(term, removed);
      continue;
    }
    auto node = terms_.extract(term.place);
    node.key() = term.deadline;
    term.place = terms_.insert(std::move(node));
  }
  ShrinkIfMostlyEmpty(entries_);
}

HandleCounts HandleTable::counts() const {
  const absl::MutexLock lock(&mutex_);
  return counts_;
}

HandleTable::Entry* HandleTable::FindLive(absl::string_view handle) {
  const auto found = entries_.find(handle);
  if (found == entries_.end()) return nullptr;
  if (found->second.term == nullptr) return &found->second;
  Term& term = *found->second.term;
  const Clock::time_point now = options_.now();
  if (term.deadline <= now) return nullptr;
  term.deadline = now + term.ttl;
  return &found->second;
}

HandleTable::Term* HandleTable::StartTerm(Clock::duration ttl) {
  const Clock::time_point deadline = options_.now() + ttl;
  const auto place = terms_.emplace(deadline, std::make_unique<Term>());
  *place->second = {.ttl = ttl, .deadline = deadline, .place = place};
  return place->second.get();
}

void HandleTable::EndTerm(Term& term, std::vector<Object>& removed) {
  for (const std::string& handle : term.handles) removed.push_back(Remove(handle));
  terms_.erase(term.place);
}

Object HandleTable::Remove(absl::string_view handle) {
  Object object = std::move(entries_.extract(handle).mapped().object);
  --counts_[object.index()];
  host_bytes_ -= HostBytesOf(object);
  return object;
}

}  // namespace gradwire::server

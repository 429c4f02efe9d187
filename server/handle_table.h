#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "core/base/status.h"
#include "core/engine/engine.h"
#include "core/engine/gradient_set.h"
#include "core/engine/optimizer.h"
#include "core/engine/parameter_set.h"
#include "core/engine/tape.h"
#include "server/clock.h"

namespace gradwire::server {

struct Lease {
  Clock::duration ttl;
};

// What a handle refers to.
using Object = std::variant<Lease, ParametersRef, GraphRef, GradientsRef, OptimizerRef, TapeRef>;

// In Object's order. A handle begins with its kind's name.
inline constexpr std::array<absl::string_view, std::variant_size_v<Object>> kKindNames = {
    "lease", "parameters", "graph", "gradients", "optimizer", "tape"};

inline constexpr size_t kLeaseKind = 0;
static_assert(std::is_same_v<std::variant_alternative_t<kLeaseKind, Object>, Lease>);

struct ObjectWithHandle {
  std::string handle;
  Object object;
};

struct NameAndHandle {
  std::string name;
  std::string handle;
};

struct NamedObjects {
  std::vector<std::pair<std::string, Object>> objects;  // Sorted by name.
  std::set<std::string> damaged;
};

using HandleCounts = std::array<int64_t, kKindNames.size()>;

struct HandleOptions {
  Clock::duration idle_timeout = std::chrono::minutes(10);  // For objects with no lease.
  Clock::duration max_lease_ttl = std::chrono::hours(24);
  int64_t max_handles = 1'000'000;
  int64_t max_host_bytes = int64_t{8} << 30;  // For the objects, apart from their tensors.
  std::function<Clock::time_point()> now = Clock::now;
};

// The objects that clients can refer to, and how long each lives. Objects are destroyed outside its
// lock, so freeing a large one delays no other call. Thread-safe.
class HandleTable {
 public:
  explicit HandleTable(HandleOptions options) : options_(std::move(options)) {}

  // 128 random bits for `object`, to which they refer only after Add. Refused if the table is full.
  absl::StatusOr<std::string> NewHandle(const Object& object);
  // The object lives under `lease`, or until it is idle if that is empty. If the lease has ended,
  // the object is dropped, as it would have been had it come a moment sooner.
  void Add(const std::string& handle, Object object, absl::string_view lease);

  // Makes this thread the only one that may give out a name, waiting its turn if need be.
  class NameLock {
   public:
    NameLock(HandleTable& table, absl::string_view name);
    NameLock(const NameLock&) = delete;
    NameLock& operator=(const NameLock&) = delete;
    ~NameLock();

    const std::string& name() const { return name_; }

   private:
    HandleTable& table_;
    const std::string name_;
  };

  // The object lives until it is released. The name must be free.
  void AddNamed(const std::string& handle, Object object, const NameLock& name_lock);
  std::optional<ObjectWithHandle> FindNamed(absl::string_view name) const;
  // Empty if the handle is dead or its object has no name.
  std::string NameOf(absl::string_view handle) const;
  // The first `count` names that sort after `after`.
  std::vector<NameAndHandle> ListNames(absl::string_view after, int count) const;
  bool IsOfNamedParameters(const Schema& schema) const;
  NamedObjects AllNamed() const;

  // Notes why a saved object is missing, until another takes its name. The second is for when even
  // the names are unknown.
  void MarkDamaged(const std::string& name, absl::Status damage);
  void MarkAllDamaged(absl::Status damage);
  // For a name that no object has.
  absl::Status CheckNotDamaged(const std::string& name) const;

  // Both renew the object's lease, or restart its idle time.
  absl::StatusOr<Object> FindAny(absl::string_view handle);
  template <typename Kind>
  absl::StatusOr<Kind> Find(absl::string_view handle) {
    GW_RETURN_IF_ERROR(CheckKind(handle, Object(std::in_place_type<Kind>).index()));
    GW_ASSIGN_OR_RETURN(Object object, FindAny(handle));
    return std::get<Kind>(std::move(object));
  }

  // Releasing a lease releases all that it owns. A dead handle is ignored.
  void Release(absl::string_view handle);
  // Frees what has expired. Expired handles are dead even before this is called.
  void Sweep();

  // Going by their form alone, so also for dead handles.
  static absl::string_view KindNameOf(absl::string_view handle);
  static absl::Status CheckIsLease(absl::string_view handle);
  static absl::Status CheckIsNotLease(absl::string_view handle);

  HandleCounts counts() const;
  const HandleOptions& options() const { return options_; }

 private:
  // Handles that expire together: a lease and what it owns, or one object with no lease.
  struct Term;
  // By the time of the next look. Renewing only moves the deadline; Sweep then refiles the term.
  using Terms = std::multimap<Clock::time_point, std::unique_ptr<Term>>;
  struct Term {
    Clock::duration ttl;
    Clock::time_point deadline;
    absl::flat_hash_set<std::string> handles;
    Terms::iterator place;
  };

  struct Entry {
    Object object;
    Term* term = nullptr;  // Null for an object that has a name.
    std::string name;
  };

  static absl::Status CheckKind(absl::string_view handle, size_t kind);

  Entry* FindLive(absl::string_view handle) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Term* StartTerm(Clock::duration ttl) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndTerm(Term& term, std::vector<Object>& removed) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Object Remove(absl::string_view handle) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const HandleOptions options_;
  mutable absl::Mutex mutex_;
  absl::flat_hash_map<std::string, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::string, std::less<>> handles_by_name_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<std::string> locked_names_ ABSL_GUARDED_BY(mutex_);
  absl::CondVar name_unlocked_;
  absl::flat_hash_map<std::string, absl::Status> damage_by_name_ ABSL_GUARDED_BY(mutex_);
  absl::Status damage_to_all_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<const Schema*> named_schemas_ ABSL_GUARDED_BY(mutex_);
  Terms terms_ ABSL_GUARDED_BY(mutex_);
  HandleCounts counts_ ABSL_GUARDED_BY(mutex_) = {};
  int64_t host_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace gradwire::server

#pragma once

#include <optional>
#include <string>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/engine/transaction.h"
#include "server/backend.h"
#include "server/caller.h"
#include "server/tensor_codec.h"

namespace gradwire::server {

// One call's view of the server. What a handler writes, creates and releases through it happens
// only at Commit, so a call that fails at any point before that leaves no trace. The views that it
// is given must outlive it.
class CallContext {
 public:
  CallContext(Backend& backend, const Caller& caller) : backend_(backend), caller_(caller) {}
  ~CallContext() { caller_.NoteCost(stats()); }

  Backend& backend() const { return backend_; }
  const Caller& caller() const { return caller_; }
  Engine& engine() const { return *backend_.engine; }
  Transaction& transaction() { return transaction_; }
  CallStats& stats() { return transaction_.stats(); }
  TensorDecoder& decoder() { return decoder_; }

  template <typename Kind>
  absl::StatusOr<Kind> Find(absl::string_view handle) const {
    return backend_.handles.Find<Kind>(handle);
  }
  absl::StatusOr<Object> FindAny(absl::string_view handle) const {
    return backend_.handles.FindAny(handle);
  }

  // For a call that waits to poll: kCancelled once the client has gone or its deadline has passed,
  // and kServerStopping once the server is stopping.
  absl::Status CheckWanted() const { return caller_.CheckWanted(); }

  // Makes `lease` the owner of what the call keeps.
  absl::Status UseLease(absl::string_view lease);
  // Makes `name` the name of what the call keeps. Other calls with that name wait for this one.
  void UseName(absl::string_view name);
  absl::string_view name() const { return name_lock_ ? name_lock_->name() : absl::string_view(); }
  // The object that has the name already. It takes the place of what the call keeps.
  const std::optional<ObjectWithHandle>& opened() const { return opened_; }

  // Returns the handle that the object will have.
  absl::StatusOr<std::string> Keep(Object object);
  absl::Span<const ObjectWithHandle> kept() const { return kept_; }
  void Release(absl::string_view handle) { released_.push_back(handle); }

  void Commit();

 private:
  Backend& backend_;
  const Caller& caller_;
  std::optional<HandleTable::NameLock> name_lock_;  // Before what it guards, to be freed after.
  std::optional<ObjectWithHandle> opened_;
  Transaction transaction_;
  TensorDecoder decoder_;
  absl::string_view lease_;
  absl::InlinedVector<ObjectWithHandle, 2> kept_;
  absl::InlinedVector<absl::string_view, 4> released_;
};

}  // namespace gradwire::server

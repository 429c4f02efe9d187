#include "server/call_context.h"

#include "core/base/status.h"

namespace gradwire::server {

absl::Status CallContext::UseLease(absl::string_view lease) {
  lease_ = lease;
  return Find<Lease>(lease).status();
}

void CallContext::UseName(absl::string_view name) {
  name_lock_.emplace(backend_.handles, name);
  opened_ = backend_.handles.FindNamed(name);
}

absl::StatusOr<std::string> CallContext::Keep(Object object) {
  GW_ASSIGN_OR_RETURN(std::string handle,
                      opened_ ? opened_->handle : backend_.handles.NewHandle(object));
  kept_.push_back({handle, std::move(object)});
  return handle;
}

void CallContext::Commit() {
  for (auto& [handle, object] : kept_) {
    if (!name_lock_) {
      backend_.handles.Add(handle, std::move(object), lease_);
    } else if (!opened_) {
      backend_.handles.AddNamed(handle, std::move(object), *name_lock_);
    }
  }
  transaction_.Commit();
  for (const absl::string_view handle : released_) backend_.handles.Release(handle);
}

}  // namespace gradwire::server

#include "server/call_context.h"

#include "core/base/status.h"

namespace gradwire::server {

absl::Status CallContext::UseLease(absl::string_view lease) {
  lease_ = lease;
  return Find<Lease>(lease).status();
}

absl::StatusOr<std::string> CallContext::Keep(Object object) {
  GW_ASSIGN_OR_RETURN(std::string handle, backend_.handles.NewHandle(object));
  kept_.emplace_back(handle, std::move(object));
  return handle;
}

void CallContext::Commit() {
  for (auto& [handle, object] : kept_) backend_.handles.Add(handle, std::move(object), lease_);
  transaction_.Commit();
  for (const absl::string_view handle : released_) backend_.handles.Release(handle);
}

}  // namespace gradwire::server

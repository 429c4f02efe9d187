#include "core/base/status.h"
#include "core/engine/errors.h"
#include "server/handlers.h"
#include "server/state/saved_state.h"

namespace gradwire::server {

absl::Status Handle(const v1::SaveRequest& request, v1::SaveResponse& reply, CallContext& context) {
  Backend& backend = context.backend();
  if (backend.saved_state == nullptr) {
    return Failure(Reason::kSavingOff, "the server saves nothing: start it with --state-dir");
  }
  if (!request.handle().empty()) {
    GW_RETURN_IF_ERROR(HandleTable::CheckIsNotLease(request.handle()));
    GW_RETURN_IF_ERROR(context.FindAny(request.handle()).status());
    if (backend.handles.NameOf(request.handle()).empty()) {
      return InvalidRequest("the object has no name, and only named objects are saved: create or ",
                            "clone it under a name");
    }
  }
  GW_ASSIGN_OR_RETURN(const SaveReport report, backend.saved_state->Save(backend));
  reply.set_object_count(report.object_count);
  reply.set_written_bytes(report.written_bytes);
  return absl::OkStatus();
}

}  // namespace gradwire::server

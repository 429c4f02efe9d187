// What a request's `lifetime` means.
#pragma once

#include "absl/status/status.h"
#include "gradwire/v1/lifetime.pb.h"
#include "server/call_context.h"

namespace gradwire::server {

// Before the handler. `can_open` says whether this kind of call supports `open_existing`.
absl::Status UseLifetime(const v1::Lifetime& lifetime, bool can_open, CallContext& context);

// After the handler, if the call gave a name. It must have kept just one object, which depends only
// on named ones, and which is like the object that has the name already, if one does.
absl::Status CheckNamedObject(const CallContext& context);

}  // namespace gradwire::server

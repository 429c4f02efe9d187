// Runs the calls of methods.h, on their own or as steps, and does what they have in common: request
// ids, lifetimes, releases, statistics and the commit.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "server/backend.h"
#include "server/caller.h"

namespace gradwire::server {

// `reply` is empty and of the request's method. The request is changed in place, since a copy could
// be large. A call whose reply is above `room_bytes` fails. A failure changes nothing.
absl::Status RunCall(google::protobuf::Message& request, google::protobuf::Message& reply,
                     Backend& backend, const Caller& caller,
                     std::optional<int64_t> room_bytes = std::nullopt);

// Releases at once, for a repeat or a batch. None of the handles may be a lease.
absl::Status ReleaseNow(const google::protobuf::RepeatedPtrField<std::string>& handles,
                        Backend& backend, const Caller& caller);

absl::Status CatchExceptions(absl::FunctionRef<absl::Status()> work);

}  // namespace gradwire::server

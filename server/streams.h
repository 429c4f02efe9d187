// The two ends of a streaming call. Each waits for the client, and is false once the stream ends.
#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/engine/errors.h"

namespace gradwire::server {

template <typename Message>
using Receive = absl::FunctionRef<bool(Message&)>;

template <typename Message>
using Send = absl::FunctionRef<bool(const Message&)>;

inline absl::Status ClientHasGone() {
  return Failure(Reason::kCancelled, "the client has gone, or its deadline has passed");
}

}  // namespace gradwire::server

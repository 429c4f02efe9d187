// The calls that run other calls in order.
#pragma once

#include "absl/status/status.h"
#include "gradwire/v1/batch.pb.h"
#include "server/backend.h"
#include "server/caller.h"
#include "server/streams.h"

namespace gradwire::server {

// Changes the request in place, as RunCall does. A step's failure is in the reply, not the status.
absl::Status RunBatch(v1::RunBatchRequest& request, v1::RunBatchResponse& reply, Backend& backend,
                      const Caller& caller);

// Until the requests end, or with the status of the first step that fails.
absl::Status RunStream(Receive<v1::RunStreamRequest> receive, Send<v1::RunStreamResponse> send,
                       Backend& backend, const Caller& caller);

}  // namespace gradwire::server

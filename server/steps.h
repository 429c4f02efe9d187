// The calls that run other calls in order.
#pragma once

#include "absl/status/status.h"
#include "gradwire/v1/batch.pb.h"
#include "server/backend.h"
#include "server/caller.h"
#include "server/labels.h"

namespace gradwire::server {

// Changes the request in place, as RunCall does. A step's failure is in the reply, not the status.
absl::Status RunBatch(v1::RunBatchRequest& request, v1::RunBatchResponse& reply, Backend& backend,
                      const Caller& caller);

// `labels` lasts from step to step. Without `may_refer`, the step is not searched for references to
// them. A failure ends the stream.
absl::Status RunStreamStep(v1::RunStreamRequest& request, v1::RunStreamResponse& reply,
                           bool may_refer, Labels& labels, Backend& backend, const Caller& caller);

}  // namespace gradwire::server

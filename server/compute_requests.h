// The calls that requests to compute stand for. They refer to the request, which must outlive them.
#pragma once

#include "absl/status/statusor.h"
#include "core/engine/call.h"
#include "gradwire/v1/derivatives.pb.h"
#include "server/call_context.h"

namespace gradwire::server {

// Neither sets the reply's budget.
absl::StatusOr<Call> DecodeCall(const v1::EvaluateRequest& request, CallContext& context);
absl::StatusOr<Call> DecodeCall(const v1::ComputeGradientRequest& request, CallContext& context);

}  // namespace gradwire::server

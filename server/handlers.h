// One handler for each call: it decodes, calls the engine and encodes. The fields that many calls
// share (`request_id`, `lifetime`, `release`, `stats` and `clock`) are left to calls.h.
#pragma once

#include "absl/status/status.h"
#include "gradwire/v1/service.pb.h"
#include "server/call_context.h"

namespace gradwire::server {

// info_handlers.cc
absl::Status Handle(const v1::GetServerInfoRequest& request, v1::GetServerInfoResponse& reply,
                    CallContext& context);
absl::Status Handle(const v1::DescribeRequest& request, v1::DescribeResponse& reply,
                    CallContext& context);
absl::Status Handle(const v1::OpenRequest& request, v1::OpenResponse& reply, CallContext& context);
absl::Status Handle(const v1::ListNamesRequest& request, v1::ListNamesResponse& reply,
                    CallContext& context);

// lifetime_handlers.cc
absl::Status Handle(const v1::GrantLeaseRequest& request, v1::GrantLeaseResponse& reply,
                    CallContext& context);
absl::Status Handle(const v1::KeepLeaseAliveRequest& request, v1::KeepLeaseAliveResponse& reply,
                    CallContext& context);
absl::Status Handle(const v1::RevokeLeaseRequest& request, v1::RevokeLeaseResponse& reply,
                    CallContext& context);
absl::Status Handle(const v1::ReleaseRequest& request, v1::ReleaseResponse& reply,
                    CallContext& context);

// state/save_handler.cc
absl::Status Handle(const v1::SaveRequest& request, v1::SaveResponse& reply, CallContext& context);

// parameter_handlers.cc
absl::Status Handle(const v1::CreateParametersRequest& request, v1::CreateParametersResponse& reply,
                    CallContext& context);
absl::Status Handle(const v1::CloneParametersRequest& request, v1::CloneParametersResponse& reply,
                    CallContext& context);
absl::Status Handle(const v1::ReadParametersRequest& request, v1::ReadParametersResponse& reply,
                    CallContext& context);
absl::Status Handle(const v1::SetTrainableRequest& request, v1::SetTrainableResponse& reply,
                    CallContext& context);

// compute_handlers.cc
absl::Status Handle(const v1::CreateGraphRequest& request, v1::CreateGraphResponse& reply,
                    CallContext& context);
absl::Status Handle(const v1::EvaluateRequest& request, v1::EvaluateResponse& reply,
                    CallContext& context);
absl::Status Handle(const v1::ComputeGradientRequest& request, v1::ComputeGradientResponse& reply,
                    CallContext& context);

// jacobian_handlers.cc
absl::Status Handle(const v1::ComputeJacobianRequest& request, v1::ComputeJacobianResponse& reply,
                    CallContext& context);

// diagnosis_handlers.cc
absl::Status Handle(const v1::ExplainRequest& request, v1::ExplainResponse& reply,
                    CallContext& context);
absl::Status Handle(const v1::CheckGradientRequest& request, v1::CheckGradientResponse& reply,
                    CallContext& context);

// gradient_handlers.cc
absl::Status Handle(const v1::CreateAccumulatorRequest& request,
                    v1::CreateAccumulatorResponse& reply, CallContext& context);
absl::Status Handle(const v1::AddGradientsRequest& request, v1::AddGradientsResponse& reply,
                    CallContext& context);
absl::Status Handle(const v1::ReadGradientsRequest& request, v1::ReadGradientsResponse& reply,
                    CallContext& context);
absl::Status Handle(const v1::ClearGradientsRequest& request, v1::ClearGradientsResponse& reply,
                    CallContext& context);

// algebra_handlers.cc
absl::Status Handle(const v1::CombineRequest& request, v1::CombineResponse& reply,
                    CallContext& context);
absl::Status Handle(const v1::MeasureRequest& request, v1::MeasureResponse& reply,
                    CallContext& context);
absl::Status Handle(const v1::FlattenRequest& request, v1::FlattenResponse& reply,
                    CallContext& context);
absl::Status Handle(const v1::UnflattenRequest& request, v1::UnflattenResponse& reply,
                    CallContext& context);

// optimizer_handlers.cc
absl::Status Handle(const v1::CreateOptimizerRequest& request, v1::CreateOptimizerResponse& reply,
                    CallContext& context);
absl::Status Handle(const v1::StepOptimizerRequest& request, v1::StepOptimizerResponse& reply,
                    CallContext& context);
absl::Status Handle(const v1::ReadOptimizerStateRequest& request,
                    v1::ReadOptimizerStateResponse& reply, CallContext& context);
absl::Status Handle(const v1::WriteOptimizerStateRequest& request,
                    v1::WriteOptimizerStateResponse& reply, CallContext& context);

// group/all_reduce.cc and group/broadcast.cc
absl::Status Handle(const v1::AllReduceRequest& request, v1::AllReduceResponse& reply,
                    CallContext& context);
absl::Status Handle(const v1::BroadcastRequest& request, v1::BroadcastResponse& reply,
                    CallContext& context);

}  // namespace gradwire::server

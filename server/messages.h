// The messages that several calls share, to and from the engine's types.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine/any_set.h"
#include "core/engine/call.h"
#include "core/engine/update_rule.h"
#include "gradwire/v1/service.pb.h"
#include "server/call_context.h"

namespace gradwire::server {

using Strings = google::protobuf::RepeatedPtrField<std::string>;
using Numbers = google::protobuf::Map<std::string, double>;

inline Names DecodeNames(const Strings& names) { return {names.begin(), names.end()}; }

// Fills the part of a call that says what to run and on what.
absl::StatusOr<Call> DecodeComputation(const v1::Computation& computation, CallContext& context);
absl::StatusOr<Constant> DecodeConstant(const std::string& name, const v1::Constant& constant);
absl::StatusOr<Destination> DecodeDestination(v1::Destination destination, Destination if_unset);
absl::StatusOr<std::vector<OutputRequest>> DecodeOutputs(
    const google::protobuf::RepeatedPtrField<v1::Output>& outputs);
absl::StatusOr<AnySet> FindSet(absl::string_view handle, const CallContext& context);
// For a list of handles, none of which may be a lease.
absl::Status ReleaseObjects(const Strings& handles, CallContext& context);

// Keeps the tensors that are to be kept, as one frozen set.
absl::Status EncodeDelivered(Delivered delivered, const TensorEncoder& encoder,
                             v1::Outputs& outputs, CallContext& context);
void Encode(Clock::duration duration, google::protobuf::Duration& encoded);
void Encode(const CallStats& stats, const std::string& device, v1::CallStats& encoded);
void Encode(const Contributions& contributions, v1::Contributions& encoded);
void Encode(const ParsedGraph& graph, v1::GraphInfo& encoded);
void Encode(const Schema& schema, const ParameterState& state, v1::ParametersInfo& encoded);
void Encode(const RuleDefinition& rule, v1::OptimizerRule& encoded);

}  // namespace gradwire::server

#include "gradwire/collective.h"

#include <utility>

#include "client/cpp/connection.h"
#include "client/cpp/reference.h"
#include "google/protobuf/util/time_util.h"
#include "gradwire/v1/group.pb.h"

namespace gradwire::client {
namespace {

void EncodeCollective(const Collective& collective, v1::Collective& message) {
  message.set_id(collective.id);
  *message.mutable_timeout() = google::protobuf::util::TimeUtil::NanosecondsToDuration(
      absl::ToInt64Nanoseconds(collective.timeout));
}

absl::StatusOr<int> SendBroadcast(const Handle& object, v1::BroadcastRequest request,
                                  std::optional<int> root, const Collective& collective) {
  if (root) request.set_root(*root);
  EncodeCollective(collective, *request.mutable_collective());
  ASSIGN_OR_RETURN(const auto response,
                   ConnectionOf(object).Call<v1::BroadcastResponse>(std::move(request)));
  return response.root();
}

}  // namespace

absl::Status AllReduce(const GradientSet& gradients, const Collective& collective, bool bfloat16) {
  v1::AllReduceRequest request;
  request.set_gradients(gradients.id());
  request.set_bfloat16(bfloat16);
  EncodeCollective(collective, *request.mutable_collective());
  return ConnectionOf(gradients).Call<v1::AllReduceResponse>(std::move(request)).status();
}

absl::StatusOr<int> Broadcast(const Parameters& parameters, std::optional<int> root,
                              const Collective& collective) {
  v1::BroadcastRequest request;
  request.set_parameters(parameters.id());
  return SendBroadcast(parameters, std::move(request), root, collective);
}

absl::StatusOr<int> Broadcast(const Optimizer& optimizer, std::optional<int> root,
                              const Collective& collective) {
  v1::BroadcastRequest request;
  request.set_optimizer(optimizer.id());
  return SendBroadcast(optimizer, std::move(request), root, collective);
}

}  // namespace gradwire::client

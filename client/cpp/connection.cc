#include "client/cpp/connection.h"

#include <cstdint>
#include <limits>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "google/protobuf/empty.pb.h"
#include "google/protobuf/util/time_util.h"
#include "google/protobuf/wrappers.pb.h"
#include "gradwire/client.h"
#include "gradwire/v1/errors.pb.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub.h"

namespace gradwire::client {
namespace {

constexpr char kErrorInfoUrl[] = "type.googleapis.com/google.rpc.ErrorInfo";
constexpr int kMaxMessageBytes = std::numeric_limits<int32_t>::max();
// Bounds how long a server that has stopped answering can hold up a destructor.
constexpr absl::Duration kLeaseCallTimeout = absl::Seconds(5);

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // Otherwise a new channel inherits the back-off of an earlier failed attempt.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // No call has a retry policy, and the retry filter costs time on each.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

}  // namespace

Connection::Connection(std::string address, absl::Duration call_timeout)
    : address_(std::move(address)),
      call_timeout_(call_timeout),
      channel_(OpenChannel(address_)),
      stub_(channel_) {}

Connection::~Connection() {
  if (!keep_alive_.joinable()) return;
  closing_.Notify();
  keep_alive_.join();
  v1::RevokeLeaseRequest request;
  request.set_lease(lease_);
  // A lease that cannot be revoked expires.
  Call(&Stub::RevokeLease, request, kLeaseCallTimeout).IgnoreError();
}

absl::Status Connection::StartLease(absl::Duration ttl, absl::Duration timeout) {
  v1::GrantLeaseRequest request;
  *request.mutable_ttl() =
      google::protobuf::util::TimeUtil::NanosecondsToDuration(absl::ToInt64Nanoseconds(ttl));
  const auto response = Call(&Stub::GrantLease, request, timeout);
  if (!response.ok()) return response.status();
  lease_ = response->lease();
  keep_alive_ = std::thread([this, ttl] { KeepLeaseAlive(ttl / 3); });
  return absl::OkStatus();
}

void Connection::KeepLeaseAlive(absl::Duration interval) {
  while (!closing_.WaitForNotificationWithTimeout(interval)) {
    v1::KeepLeaseAliveRequest request;
    request.set_lease(lease_);
    if (absl::IsNotFound(Call(&Stub::KeepLeaseAlive, request, kLeaseCallTimeout).status())) return;
  }
}

void Connection::Drop(std::string handle) {
  absl::MutexLock lock(&mutex_);
  dropped_.push_back(std::move(handle));
}

void Connection::TakeDropped(Handles& handles) {
  absl::MutexLock lock(&mutex_);
  for (std::string& handle : dropped_) handles.Add(std::move(handle));
  dropped_.clear();
}

absl::StatusOr<bool> Connection::CheckHealth() {
  // On the wire these are a HealthCheckRequest for the whole server and a HealthCheckResponse.
  using google::protobuf::Empty;
  using google::protobuf::Int32Value;
  constexpr int kServing = 1;

  grpc::ClientContext context;
  SetDeadline(context, call_timeout_);
  grpc::CompletionQueue queue;
  grpc::TemplatedGenericStub<Empty, Int32Value> stub(channel_);
  const auto call =
      stub.PrepareUnaryCall(&context, "/grpc.health.v1.Health/Check", Empty(), &queue);
  Int32Value response;
  grpc::Status status;
  call->StartCall();
  call->Finish(&response, &status, &status);
  void* tag = nullptr;
  bool completed = false;
  queue.Next(&tag, &completed);
  if (!status.ok()) return Translate(status);
  return response.value() == kServing;
}

void Connection::SetReplyFormat(v1::ReplyFormat& format) {
  format.set_encoding(v1::ENCODING_BYTES);
  format.set_max_bytes(kMaxMessageBytes);
}

void Connection::SetDeadline(grpc::ClientContext& context, absl::Duration timeout) {
  if (timeout != absl::InfiniteDuration()) {
    context.set_deadline(absl::ToChronoTime(absl::Now() + timeout));
  }
}

absl::Status Connection::Translate(const grpc::Status& status) const {
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  v1::RpcStatus details;
  if (details.ParseFromString(status.error_details())) {
    for (const google::protobuf::Any& detail : details.details()) {
      if (detail.type_url() != kErrorInfoUrl) continue;
      absl::Status result(code, status.error_message());
      result.SetPayload(kErrorInfoUrl, absl::Cord(detail.value()));
      return result;
    }
  }
  // The failure is gRPC's own, and its messages don't say who was called.
  const bool unanswered =
      code == absl::StatusCode::kUnavailable || code == absl::StatusCode::kDeadlineExceeded;
  return {code, absl::StrCat(unanswered ? "no answer from a Gradwire server at " : "calling ",
                             address_, ": ", status.error_message())};
}

std::string ErrorReason(const absl::Status& status) {
  v1::ErrorInfo info;
  const auto payload = status.GetPayload(kErrorInfoUrl);
  return payload && info.ParseFromString(std::string(*payload)) ? info.reason() : "";
}

}  // namespace gradwire::client

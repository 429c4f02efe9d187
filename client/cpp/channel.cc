#include "client/cpp/channel.h"

#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cpp/status.h"
#include "google/protobuf/empty.pb.h"
#include "google/protobuf/wrappers.pb.h"
#include "gradwire/v1/errors.pb.h"
#include "gradwire/v1/service.grpc.pb.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub.h"

namespace gradwire::client {
namespace {

using google::protobuf::Message;
using Stub = v1::GradwireService::Stub;

constexpr char kErrorInfoUrl[] = "type.googleapis.com/google.rpc.ErrorInfo";

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address) {
  grpc::ChannelArguments arguments;
  // Tensors go in chunks where they can. Refusing any other reply would only lose a finished call.
  arguments.SetMaxReceiveMessageSize(-1);
  // Otherwise a new channel inherits the back-off of an earlier failed attempt.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  // The connection does the retrying, and gRPC's filter for it costs time on each call.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

struct Context : grpc::ClientContext {
  explicit Context(absl::Time deadline) { set_deadline(absl::ToChronoTime(deadline)); }
};

absl::Status Translate(const grpc::Status& status, const std::string& address) {
  if (status.ok()) return absl::OkStatus();
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  v1::RpcStatus details;
  if (details.ParseFromString(status.error_details())) {
    for (const google::protobuf::Any& detail : details.details()) {
      v1::ErrorInfo info;
      if (detail.type_url() == kErrorInfoUrl && info.ParseFromString(detail.value())) {
        return Failure(code, status.error_message(), info.reason());
      }
    }
  }
  // The failure is gRPC's own, and its messages don't say who was called.
  const bool unanswered =
      code == absl::StatusCode::kUnavailable || code == absl::StatusCode::kDeadlineExceeded;
  return {code, absl::StrCat(unanswered ? "no answer from a Gradwire server at " : "calling ",
                             address, ": ", status.error_message())};
}

grpc::Status CallUnary(const std::shared_ptr<grpc::Channel>& channel, const std::string& method,
                       const Message& request, Message& response, absl::Time deadline) {
  grpc::CompletionQueue queue;
  Context context(deadline);
  grpc::TemplatedGenericStub<Message, Message> stub(channel);
  const auto call = stub.PrepareUnaryCall(&context, method, request, &queue);
  grpc::Status status;
  call->StartCall();
  call->Finish(&response, &status, &status);
  void* tag = nullptr;
  bool completed = false;
  queue.Next(&tag, &completed);
  return status;
}

template <typename Request, typename Response>
class GrpcTwoWayCall final : public TwoWayCall<Request, Response> {
 public:
  using Stream = std::unique_ptr<grpc::ClientReaderWriter<Request, Response>>;

  GrpcTwoWayCall(const std::shared_ptr<grpc::Channel>& channel, std::string address,
                 Stream (Stub::*start)(grpc::ClientContext*), absl::Time deadline)
      : address_(std::move(address)),
        stub_(channel),
        context_(deadline),
        stream_((stub_.*start)(&context_)) {}

  bool Write(const Request& request) override { return stream_->Write(request); }
  bool Read(Response& response) override { return stream_->Read(&response); }
  void CloseWrites() override { stream_->WritesDone(); }
  void Cancel() override { context_.TryCancel(); }
  absl::Status Finish() override { return Translate(stream_->Finish(), address_); }

 private:
  const std::string address_;
  Stub stub_;
  Context context_;
  Stream stream_;
};

}  // namespace

ErrorReason ReasonOf(const absl::Status& status) {
  static_assert(static_cast<int>(ErrorReason::kUnsupportedModel) == v1::ErrorReason_MAX,
                "each reason of the protocol needs one in gradwire/errors.h");
  const auto name = status.GetPayload(kReasonKey);
  v1::ErrorReason reason{};
  const bool known = name && v1::ErrorReason_Parse("ERROR_REASON_" + std::string(*name), &reason);
  return known ? static_cast<ErrorReason>(reason) : ErrorReason::kNone;
}

Channel::Channel(std::string address)
    : address_(std::move(address)), channel_(OpenChannel(address_)) {}

absl::Status Channel::Call(const Message& request, Message& response, absl::Time deadline) const {
  const std::string method =
      absl::StrCat("/", v1::GradwireService::service_full_name(), "/",
                   absl::StripSuffix(request.GetDescriptor()->name(), "Request"));
  return Translate(CallUnary(channel_, method, request, response, deadline), address_);
}

absl::Status Channel::Upload(absl::FunctionRef<void(UploadWriter)> send,
                             v1::UploadResponse& response, absl::Time deadline) const {
  Stub stub(channel_);
  Context context(deadline);
  const auto writer = stub.Upload(&context, &response);
  send([&](const v1::UploadRequest& message) { return writer->Write(message); });
  writer->WritesDone();
  return Translate(writer->Finish(), address_);
}

absl::Status Channel::Download(const v1::DownloadRequest& request,
                               absl::FunctionRef<void(const v1::DownloadResponse&)> receive,
                               absl::Time deadline) const {
  Stub stub(channel_);
  Context context(deadline);
  const auto reader = stub.Download(&context, request);
  for (v1::DownloadResponse message; reader->Read(&message);) receive(message);
  return Translate(reader->Finish(), address_);
}

std::unique_ptr<StreamCall> Channel::StartStream() const {
  return std::make_unique<GrpcTwoWayCall<v1::RunStreamRequest, v1::RunStreamResponse>>(
      channel_, address_, &Stub::RunStream, absl::InfiniteFuture());
}

std::unique_ptr<ImportCall> Channel::StartImport(absl::Time deadline) const {
  return std::make_unique<GrpcTwoWayCall<v1::ImportOnnxRequest, v1::ImportOnnxResponse>>(
      channel_, address_, &Stub::ImportOnnx, deadline);
}

absl::StatusOr<bool> Channel::CheckHealth(absl::Time deadline) const {
  // On the wire these are a HealthCheckRequest for the whole server and a HealthCheckResponse.
  const google::protobuf::Empty request;
  google::protobuf::Int32Value response;
  constexpr int kServing = 1;
  RETURN_IF_ERROR(Translate(
      CallUnary(channel_, "/grpc.health.v1.Health/Check", request, response, deadline), address_));
  return response.value() == kServing;
}

bool Channel::unreachable() const {
  return channel_->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_TRANSIENT_FAILURE;
}

bool Channel::Reconnect(absl::Time deadline) const {
  return channel_->WaitForConnected(absl::ToChronoTime(deadline));
}

}  // namespace gradwire::client

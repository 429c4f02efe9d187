#include "client/cpp/channel.h"

#include <cerrno>
#include <chrono>
#include <cstring>
#include <fstream>
#include <sstream>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/cpp/status.h"
#include "google/protobuf/empty.pb.h"
#include "google/protobuf/io/coded_stream.h"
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

// No path gives no text.
absl::StatusOr<std::string> ReadPem(const std::string& path) {
  if (path.empty()) return "";
  std::ifstream file(path, std::ios::binary);
  const std::string cause = file ? "it is not a PEM file" : std::strerror(errno);
  std::ostringstream text;
  text << file.rdbuf();
  if (absl::StrContains(text.str(), "-----BEGIN ")) return text.str();
  return absl::InvalidArgumentError(absl::StrCat("cannot use '", path, "' for TLS: ", cause));
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> SecurityOf(
    const std::optional<Tls>& tls) {
  if (!tls) return grpc::InsecureChannelCredentials();
  if (tls->cert_file.empty() != tls->key_file.empty()) {
    return absl::InvalidArgumentError("TLS needs both a certificate and a key, or neither");
  }
  grpc::SslCredentialsOptions options;
  ASSIGN_OR_RETURN(options.pem_root_certs, ReadPem(tls->ca_file));
  ASSIGN_OR_RETURN(options.pem_cert_chain, ReadPem(tls->cert_file));
  ASSIGN_OR_RETURN(options.pem_private_key, ReadPem(tls->key_file));
  return grpc::SslCredentials(options);
}

grpc::ChannelArguments ArgumentsOf(const std::optional<Tls>& tls) {
  grpc::ChannelArguments arguments;
  // Tensors go in chunks where they can. Refusing any other reply would only lose a finished call.
  arguments.SetMaxReceiveMessageSize(-1);
  // Otherwise a new channel inherits the back-off of an earlier failed attempt.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  // The connection does the retrying, and gRPC's filter for it costs time on each call.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  if (tls && !tls->server_name.empty()) arguments.SetSslTargetNameOverride(tls->server_name);
  return arguments;
}

struct Context : grpc::ClientContext {
  Context(absl::Time deadline, const std::string& authorization) {
    set_deadline(absl::ToChronoTime(deadline));
    if (!authorization.empty()) AddMetadata("authorization", authorization);
  }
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

std::string MethodOf(const Message& request) {
  return absl::StrCat("/", v1::GradwireService::service_full_name(), "/",
                      absl::StripSuffix(request.GetDescriptor()->name(), "Request"));
}

// Whether the queue's one operation succeeded.
bool AwaitOperation(grpc::CompletionQueue& queue) {
  void* tag = nullptr;
  bool has_succeeded = false;
  return queue.Next(&tag, &has_succeeded) && has_succeeded;
}

grpc::Status CallUnary(const std::shared_ptr<grpc::Channel>& channel, const std::string& method,
                       const Message& request, Message& response, Context&& context) {
  grpc::CompletionQueue queue;
  grpc::TemplatedGenericStub<Message, Message> stub(channel);
  const auto call = stub.PrepareUnaryCall(&context, method, request, &queue);
  grpc::Status status;
  call->StartCall();
  call->Finish(&response, &status, &status);
  AwaitOperation(queue);
  return status;
}

// Cuts the field's tag and length off a message that is nothing but a chunk.
bool StripToChunk(std::vector<absl::string_view>& pieces, size_t message_bytes) {
  constexpr uint32_t kLengthDelimited = 2;
  if (pieces.empty()) return false;
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(pieces[0].data()),
                                               static_cast<int>(pieces[0].size()));
  uint64_t chunk_bytes = 0;
  if (input.ReadTag() != (v1::DownloadResponse::kChunkFieldNumber << 3 | kLengthDelimited) ||
      !input.ReadVarint64(&chunk_bytes) || chunk_bytes != message_bytes - input.CurrentPosition()) {
    return false;
  }
  pieces[0].remove_prefix(input.CurrentPosition());
  return true;
}

// Parsing a chunk would copy it once more.
absl::Status Deliver(grpc::ByteBuffer& bytes, DownloadReceiver& receiver) {
  std::vector<grpc::Slice> slices;
  if (!bytes.Dump(&slices).ok()) return absl::DataLossError("a download's message is unreadable");
  std::vector<absl::string_view> pieces;
  pieces.reserve(slices.size());
  for (const grpc::Slice& slice : slices)
    pieces.emplace_back(reinterpret_cast<const char*>(slice.begin()), slice.size());
  if (StripToChunk(pieces, bytes.Length())) return receiver.ReceiveChunk(pieces);

  v1::DownloadResponse message;
  if (!message.ParseFromString(absl::StrJoin(pieces, "")))
    return absl::DataLossError("a download's message is no DownloadResponse");
  if (message.has_header()) receiver.ReceiveHeader(message.header());
  return message.has_chunk() ? receiver.ReceiveChunk({message.chunk()}) : absl::OkStatus();
}

template <typename Request, typename Response>
class GrpcTwoWayCall final : public TwoWayCall<Request, Response> {
 public:
  using Stream = std::unique_ptr<grpc::ClientReaderWriter<Request, Response>>;

  GrpcTwoWayCall(const std::shared_ptr<grpc::Channel>& channel, std::string address,
                 Stream (Stub::*start)(grpc::ClientContext*), absl::Time deadline,
                 const std::string& authorization)
      : address_(std::move(address)),
        stub_(channel),
        context_(deadline, authorization),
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
  static_assert(static_cast<int>(ErrorReason::kPeerFailed) == v1::ErrorReason_MAX,
                "each reason of the protocol needs one in gradwire/errors.h");
  const auto name = status.GetPayload(kReasonKey);
  v1::ErrorReason reason{};
  const bool known = name && v1::ErrorReason_Parse("ERROR_REASON_" + std::string(*name), &reason);
  return known ? static_cast<ErrorReason>(reason) : ErrorReason::kNone;
}

absl::StatusOr<Channel> Channel::Open(std::string address, const Credentials& credentials) {
  const absl::string_view token = absl::StripAsciiWhitespace(credentials.token);
  if (!absl::c_all_of(token, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError("a token is printable ASCII, without spaces");
  }
  ASSIGN_OR_RETURN(const auto security, SecurityOf(credentials.tls));
  Channel channel;
  channel.channel_ = grpc::CreateCustomChannel(address, security, ArgumentsOf(credentials.tls));
  channel.address_ = std::move(address);
  if (!token.empty()) channel.authorization_ = absl::StrCat("Bearer ", token);
  return channel;
}

absl::Status Channel::Call(const Message& request, Message& response, absl::Time deadline) const {
  return Translate(
      CallUnary(channel_, MethodOf(request), request, response, {deadline, authorization_}),
      address_);
}

absl::Status Channel::Upload(absl::FunctionRef<void(UploadWriter)> send,
                             v1::UploadResponse& response, absl::Time deadline) const {
  Stub stub(channel_);
  Context context(deadline, authorization_);
  const auto writer = stub.Upload(&context, &response);
  send([&](const v1::UploadRequest& message) { return writer->Write(message); });
  writer->WritesDone();
  return Translate(writer->Finish(), address_);
}

absl::Status Channel::Download(const v1::DownloadRequest& request, DownloadReceiver& receiver,
                               absl::Time deadline) const {
  Context context(deadline, authorization_);
  grpc::CompletionQueue queue;
  const auto call = grpc::TemplatedGenericStub<Message, grpc::ByteBuffer>(channel_).PrepareCall(
      &context, MethodOf(request), &queue);
  call->StartCall(&queue);
  bool is_open = AwaitOperation(queue);
  if (is_open) {
    call->WriteLast(request, {}, &queue);
    is_open = AwaitOperation(queue);
  }
  absl::Status refusal;
  for (grpc::ByteBuffer message; is_open && refusal.ok();) {
    call->Read(&message, &queue);
    is_open = AwaitOperation(queue);
    if (is_open) refusal = Deliver(message, receiver);
  }
  if (!refusal.ok()) context.TryCancel();
  grpc::Status status;
  call->Finish(&status, &queue);
  AwaitOperation(queue);
  return refusal.ok() ? Translate(status, address_) : refusal;
}

std::unique_ptr<StreamCall> Channel::StartStream() const {
  return std::make_unique<GrpcTwoWayCall<v1::RunStreamRequest, v1::RunStreamResponse>>(
      channel_, address_, &Stub::RunStream, absl::InfiniteFuture(), authorization_);
}

std::unique_ptr<ImportCall> Channel::StartImport(absl::Time deadline) const {
  return std::make_unique<GrpcTwoWayCall<v1::ImportOnnxRequest, v1::ImportOnnxResponse>>(
      channel_, address_, &Stub::ImportOnnx, deadline, authorization_);
}

absl::StatusOr<bool> Channel::CheckHealth(absl::Time deadline) const {
  // On the wire these are a HealthCheckRequest for the whole server and a HealthCheckResponse.
  const google::protobuf::Empty request;
  google::protobuf::Int32Value response;
  constexpr int kServing = 1;
  RETURN_IF_ERROR(Translate(CallUnary(channel_, "/grpc.health.v1.Health/Check", request, response,
                                      {deadline, authorization_}),
                            address_));
  return response.value() == kServing;
}

bool Channel::unreachable() const {
  return channel_->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_TRANSIENT_FAILURE;
}

bool Channel::Reconnect(absl::Time deadline) const {
  return channel_->WaitForConnected(absl::ToChronoTime(deadline));
}

}  // namespace gradwire::client

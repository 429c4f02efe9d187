#include "bench/empty_rpc.h"

#include <grpcpp/grpcpp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <memory>

#include "absl/strings/str_cat.h"

namespace gradwire::bench {
namespace {

constexpr int64_t kChunkBytes = 1 << 20;

absl::Status ToStatus(const grpc::Status& status) {
  return status.ok() ? absl::OkStatus() : absl::UnavailableError(status.error_message());
}

template <typename Message, typename Stream>
void WriteChunks(int64_t size_bytes, Stream& stream) {
  Message message;
  message.set_chunk(std::string(kChunkBytes, 1));
  while (size_bytes > 0 && stream.Write(message)) size_bytes -= kChunkBytes;
}

template <typename Message, typename Stream>
void ReadToTheEnd(Stream& stream) {
  for (Message message; stream.Read(&message);) {
  }
}

class EmptyService final : public v1::GradwireService::Service {
 public:
  grpc::Status GetServerInfo(grpc::ServerContext* /*context*/,
                             const v1::GetServerInfoRequest* /*request*/,
                             v1::GetServerInfoResponse* /*response*/) override {
    return grpc::Status::OK;
  }

  grpc::Status RunStream(
      grpc::ServerContext* /*context*/,
      grpc::ServerReaderWriter<v1::RunStreamResponse, v1::RunStreamRequest>* stream) override {
    for (v1::RunStreamRequest request; stream->Read(&request) && stream->Write({});) {
    }
    return grpc::Status::OK;
  }

  grpc::Status Upload(grpc::ServerContext* /*context*/,
                      grpc::ServerReader<v1::UploadRequest>* stream,
                      v1::UploadResponse* /*response*/) override {
    ReadToTheEnd<v1::UploadRequest>(*stream);
    return grpc::Status::OK;
  }

  // The size comes in place of the handle.
  grpc::Status Download(grpc::ServerContext* /*context*/, const v1::DownloadRequest* request,
                        grpc::ServerWriter<v1::DownloadResponse>* stream) override {
    WriteChunks<v1::DownloadResponse>(std::stoll(request->set()), *stream);
    return grpc::Status::OK;
  }
};

[[noreturn]] void Serve(int port_pipe) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  EmptyService service;
  int port = 0;
  std::unique_ptr<grpc::Server> server =
      grpc::ServerBuilder()
          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
          .RegisterService(&service)
          .BuildAndStart();
  if (server && write(port_pipe, &port, sizeof(port)) == sizeof(port)) server->Wait();
  _exit(1);
}

}  // namespace

std::shared_ptr<v1::GradwireService::Stub> ConnectAnew(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return v1::GradwireService::NewStub(
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
}

absl::StatusOr<EmptyServer> EmptyServer::Start() {
  std::array<int, 2> port_pipe{};
  if (pipe(port_pipe.data()) != 0) return absl::InternalError("cannot make a pipe");
  if (fork() == 0) Serve(port_pipe[1]);
  close(port_pipe[1]);
  int port = 0;
  const bool started = read(port_pipe[0], &port, sizeof(port)) == sizeof(port);
  close(port_pipe[0]);
  if (!started) return absl::InternalError("the empty server did not start");

  return EmptyServer(port);
}

EmptyServer::EmptyServer(int port) : port_(port), stub_(ConnectAnew(address())) {}

std::string EmptyServer::address() const { return absl::StrCat("127.0.0.1:", port_); }

std::function<absl::Status()> EmptyServer::OpenStream() const {
  const auto context = std::make_shared<grpc::ClientContext>();
  const std::shared_ptr stream = stub_->RunStream(context.get());
  return [stub = stub_, context, stream] {
    v1::RunStreamResponse response;
    const bool is_answered = stream->Write({}) && stream->Read(&response);
    return is_answered ? absl::OkStatus() : absl::UnavailableError("the empty stream has ended");
  };
}

absl::Status EmptyServer::Call() const {
  grpc::ClientContext context;
  v1::GetServerInfoResponse response;
  return ToStatus(stub_->GetServerInfo(&context, {}, &response));
}

absl::Status EmptyServer::Upload(int64_t size_bytes) const {
  grpc::ClientContext context;
  v1::UploadResponse response;
  const auto stream = stub_->Upload(&context, &response);
  WriteChunks<v1::UploadRequest>(size_bytes, *stream);
  stream->WritesDone();
  return ToStatus(stream->Finish());
}

absl::Status EmptyServer::Download(int64_t size_bytes) const {
  grpc::ClientContext context;
  v1::DownloadRequest request;
  request.set_set(absl::StrCat(size_bytes));
  const auto stream = stub_->Download(&context, request);
  ReadToTheEnd<v1::DownloadResponse>(*stream);
  return ToStatus(stream->Finish());
}

}  // namespace gradwire::bench

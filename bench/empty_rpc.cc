#include "bench/empty_rpc.h"

#include <grpcpp/grpcpp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <memory>

#include "absl/strings/str_cat.h"
#include "gradwire/v1/service.grpc.pb.h"

namespace gradwire::bench {
namespace {

class EmptyService final : public v1::GradwireService::Service {
 public:
  grpc::Status GetServerInfo(grpc::ServerContext* /*context*/,
                             const v1::GetServerInfoRequest* /*request*/,
                             v1::GetServerInfoResponse* /*response*/) override {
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

absl::StatusOr<std::function<absl::Status()>> StartEmptyRpc() {
  std::array<int, 2> port_pipe{};
  if (pipe(port_pipe.data()) != 0) return absl::InternalError("cannot make a pipe");
  if (fork() == 0) Serve(port_pipe[1]);
  close(port_pipe[1]);
  int port = 0;
  const bool started = read(port_pipe[0], &port, sizeof(port)) == sizeof(port);
  close(port_pipe[0]);
  if (!started) return absl::InternalError("the empty server did not start");

  std::shared_ptr stub = v1::GradwireService::NewStub(
      grpc::CreateChannel(absl::StrCat("127.0.0.1:", port), grpc::InsecureChannelCredentials()));
  return [stub] {
    grpc::ClientContext context;
    v1::GetServerInfoResponse response;
    const grpc::Status status = stub->GetServerInfo(&context, {}, &response);
    return status.ok() ? absl::OkStatus() : absl::UnavailableError(status.error_message());
  };
}

}  // namespace gradwire::bench

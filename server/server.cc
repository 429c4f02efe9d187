#include "server/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <thread>
#include <utility>

#include "core/base/status.h"
#include "core/cpu/host.h"
#include "server/group/group.h"
#include "server/health.h"
#include "server/tensor_codec.h"

namespace gradwire::server {
namespace {

// gRPC ends a thread that finishes a transfer or a health check while this many are waiting. Each
// one that stays holds on to memory.
constexpr int kMaxIdleThreads = 4;
// A stream holds memory until it ends, so the server pings a silent client after this long, and
// drops it if the answer takes as long again.
constexpr int kKeepAliveMilliseconds = 60'000;
// By default gRPC drops a client that pings more often than every five minutes during a long wait.
constexpr int kMinClientPingMilliseconds = 1000;
constexpr std::chrono::seconds kTrimPatience(60);

// Keeps reflection, which registers itself for every server of the process, off one of them.
class WithoutPlugins final : public grpc::ServerBuilderOption {
 public:
  void UpdateArguments(grpc::ChannelArguments* /*arguments*/) override {}
  void UpdatePlugins(std::vector<std::unique_ptr<grpc::ServerBuilderPlugin>>* plugins) override {
    plugins->clear();
  }
};

}  // namespace

Server::Server(ChosenDevice device, const TenantOptions& options, std::unique_ptr<TokenFile> tokens,
               std::unique_ptr<SavedState> saved_state, std::unique_ptr<Group> group)
    : tenants_(std::move(device.engine), std::move(device.reason), options),
      trimmer_(std::min<Clock::duration>(kTrimPatience, options.handles.idle_timeout)),
      saved_state_(std::move(saved_state)),
      tokens_(std::move(tokens)),
      group_(std::move(group)),
      metrics_(Metrics::Create(tenants_)),
      gate_(tenants_, tokens_.get(), *metrics_),
      frontend_(Frontend::Create(gate_)),
      health_(MakeHealthService(gate_)),
      plain_health_(MakeHealthService(gate_)) {}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServerOptions& options) {
  std::unique_ptr<TokenFile> tokens;
  if (!options.token_file.empty()) {
    GW_ASSIGN_OR_RETURN(tokens, TokenFile::Open(options.token_file));
  }
  GW_ASSIGN_OR_RETURN(std::unique_ptr<SavedState> saved_state, SavedState::Open(options.state));
  TenantOptions tenant_options = options.tenants;
  if (!options.state.folder.empty()) tenant_options.saved_state = saved_state.get();
  std::unique_ptr<Group> group;
  if (!options.group.peers.empty()) {
    GW_ASSIGN_OR_RETURN(group, Group::Open(options.group, options.tls, tokens.get()));
    tenant_options.group = group.get();
  }
  GW_ASSIGN_OR_RETURN(ChosenDevice device, ChooseDevice(options.device));
  std::unique_ptr<Server> server(new Server(std::move(device), tenant_options, std::move(tokens),
                                            std::move(saved_state), std::move(group)));
  if (options.metrics_listen) {
    const auto page = [&self = *server] {
      return self.metrics_->Page() + self.saved_state_->MetricsPage();
    };
    const auto is_serving = [&self = *server] {
      return self.is_listening_ && !self.gate_.refusing();
    };
    GW_ASSIGN_OR_RETURN(server->metrics_endpoint_,
                        MetricsEndpoint::Start(*options.metrics_listen, page, is_serving));
  }
  GW_RETURN_IF_ERROR(server->saved_state_->Start(server->tenants_));
  GW_RETURN_IF_ERROR(server->Listen(options.listen, options.tls));
  if (options.health_listen) GW_RETURN_IF_ERROR(server->ListenForHealth(*options.health_listen));
  server->is_listening_ = true;
  return server;
}

void Server::Maintain() {
  if (tokens_ != nullptr) tokens_->Reload();
  if (certificates_ != nullptr) certificates_->Reload();
  for (Backend* backend : tenants_.All()) {
    backend->handles.Sweep();
    backend->requests.Sweep();
  }
  trimmer_.Poll(tenants_.engine().device());
}

absl::Status Server::ListenForHealth(const Address& address) {
  constexpr int kMaxHealthMessageBytes = 4096;
  health_address_ = address;
  grpc::ServerBuilder builder;
  builder.SetOption(std::make_unique<WithoutPlugins>());
  builder.AddListeningPort(address.ToString(), grpc::InsecureServerCredentials(),
                           &health_address_.port);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(kMaxHealthMessageBytes);
  builder.RegisterService(plain_health_.get());
  health_server_ = builder.BuildAndStart();
  return health_server_ == nullptr ? CannotListen("health", address) : absl::OkStatus();
}

absl::Status Server::Listen(const Address& address, const TlsOptions& tls) {
  if (!tls.certificate.empty()) {
    GW_ASSIGN_OR_RETURN(certificates_, Certificates::Open(tls));
  }
  const auto credentials = MakeCredentials(certificates_.get(), tokens_.get(),
                                           std::bind_front(&Gate::NoteRefusedCall, &gate_));
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  address_ = address;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address.ToString(), credentials, &address_.port);
  // Otherwise a second server on the same port would silently take a share of the clients.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepAliveMilliseconds);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepAliveMilliseconds);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kMinClientPingMilliseconds);
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, kMaxIdleThreads);
  builder.RegisterService(&frontend_->grpc_service());
  builder.RegisterService(health_.get());
  if (group_ != nullptr) builder.RegisterService(&group_->board);
  queue_ = builder.AddCompletionQueue();
  grpc_server_ = builder.BuildAndStart();
  if (grpc_server_ == nullptr) return CannotListen("gRPC", address);
  frontend_->Start(queue_.get(), loop_.emplace(*queue_, cpu::UsableCores()));
  return absl::OkStatus();
}

absl::Status Server::StopAndSave() {
  Drain();
  return saved_state_->SaveAll();
}

Server::~Server() {
  Drain();
  if (health_server_ != nullptr) health_server_->Shutdown(std::chrono::system_clock::now());
}

void Server::Drain() {
  if (grpc_server_ == nullptr) return;
  gate_.RefuseNewCalls();
  while (!gate_.idle()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    Maintain();  // Revoking its token is the way to end a call that holds this up.
  }
  // gRPC's own drain also waits for idle clients to say goodbye, which some never do. So it gets
  // only the time to send the last replies.
  grpc_server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(1));
  loop_.reset();
  grpc_server_ = nullptr;
}

}  // namespace gradwire::server

#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "server/address.h"
#include "server/credentials.h"
#include "server/device_choice.h"
#include "server/frontend.h"
#include "server/group/options.h"
#include "server/handle_table.h"
#include "server/metrics.h"
#include "server/metrics_endpoint.h"
#include "server/state/saved_state.h"
#include "server/tenants.h"
#include "server/trimmer.h"

namespace grpc {
class Server;
}

namespace gradwire::server {

struct ServerOptions {
  Address listen = {"127.0.0.1", 50051};
  std::optional<Address> metrics_listen = Address{"127.0.0.1", 9464};
  DeviceOptions device;
  TenantOptions tenants;
  std::optional<Address> health_listen;  // For probes that cannot speak TLS.
  TlsOptions tls;
  StateOptions state;
  GroupOptions group;
  std::string token_file;  // Empty means no tokens.
};

// A running server. It answers calls on threads of its own, from Start until it is destroyed.
class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> Start(const ServerOptions& options);

  // Turns unhealthy, refuses new calls, and waits for the running ones.
  ~Server();

  // With the ports that were bound. The second is null where metrics are off.
  const Address& address() const { return address_; }
  const Address* metrics_address() const {
    return metrics_endpoint_ ? &metrics_endpoint_->address() : nullptr;
  }
  // Null where there is no port for health alone.
  const Address* health_address() const { return health_server_ ? &health_address_ : nullptr; }
  Tenants& tenants() { return tenants_; }

  // Frees what has expired, and takes up new tokens and certificates. One thread calls it, a few
  // times a second.
  void Maintain();
  // Turns unhealthy and refuses new calls.
  void StopServing() { gate_.RefuseNewCalls(); }
  // Waits for the running calls as the destructor would, and then saves the state.
  absl::Status StopAndSave();

 private:
  Server(ChosenDevice device, const TenantOptions& options, std::unique_ptr<TokenFile> tokens,
         std::unique_ptr<SavedState> saved_state, std::unique_ptr<Group> group);

  absl::Status Listen(const Address& address, const TlsOptions& tls);
  absl::Status ListenForHealth(const Address& address);
  void Drain();

  Tenants tenants_;
  Trimmer trimmer_;
  const std::unique_ptr<SavedState> saved_state_;
  const std::unique_ptr<TokenFile> tokens_;
  const std::unique_ptr<Group> group_;  // Null where there is none.
  std::unique_ptr<Certificates> certificates_;
  const std::unique_ptr<Metrics> metrics_;
  Gate gate_;
  const std::unique_ptr<Frontend> frontend_;
  const std::unique_ptr<grpc::Service> health_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> grpc_server_;
  std::optional<EventLoop> loop_;
  Address address_;
  const std::unique_ptr<grpc::Service> plain_health_;  // A service belongs to one server.
  std::unique_ptr<grpc::Server> health_server_;
  Address health_address_;
  std::atomic<bool> is_listening_ = false;
  std::unique_ptr<MetricsEndpoint> metrics_endpoint_;
};

}  // namespace gradwire::server

#pragma once

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "server/address.h"
#include "server/backend.h"
#include "server/device_choice.h"
#include "server/frontend.h"
#include "server/handle_table.h"
#include "server/metrics.h"
#include "server/metrics_endpoint.h"

namespace grpc {
class Server;
}

namespace gradwire::server {

struct ServerOptions {
  Address listen = {"127.0.0.1", 50051};
  std::optional<Address> metrics_listen = Address{"127.0.0.1", 9464};
  DeviceOptions device;
  HandleOptions handles;
};

// A running server. It answers calls on gRPC's threads, from Start until it is destroyed.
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
  Backend& backend() { return backend_; }

 private:
  Server(ChosenDevice device, const HandleOptions& handles);

  absl::Status Listen(const Address& address);

  Backend backend_;
  const std::unique_ptr<Metrics> metrics_;
  const std::unique_ptr<Frontend> frontend_;
  const std::unique_ptr<grpc::Service> health_;
  std::unique_ptr<grpc::Server> grpc_server_;
  Address address_;
  std::unique_ptr<MetricsEndpoint> metrics_endpoint_;
};

}  // namespace gradwire::server

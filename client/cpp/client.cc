#include "gradwire/client.h"

#include "client/cpp/connection.h"
#include "client/cpp/wire.h"

namespace gradwire::client {
namespace {

absl::StatusOr<Parameters> Create(const std::shared_ptr<Connection>& connection,
                                  v1::CreateParametersRequest& request,
                                  const std::vector<std::string>& frozen) {
  Encode(frozen, *request.mutable_frozen());
  const auto response = connection->Call(&Stub::CreateParameters, request);
  if (!response.ok()) return response.status();
  return Parameters(connection, response->parameters());
}

absl::StatusOr<ServerInfo> GetInfo(Connection& connection) {
  v1::GetServerInfoRequest request;
  const auto response = connection.Call(&Stub::GetServerInfo, request);
  if (!response.ok()) return response.status();
  const v1::DeviceInfo& device = response->device();
  return ServerInfo{.version = response->version(),
                    .device = device.name(),
                    .device_description = device.description(),
                    .device_reason = device.reason(),
                    .memory_used_bytes = device.memory_used_bytes(),
                    .memory_reserved_bytes = device.memory_reserved_bytes(),
                    .memory_limit_bytes = device.memory_limit_bytes(),
                    .handle_count = response->handle_count(),
                    .lease_count = response->lease_count()};
}

}  // namespace

absl::StatusOr<Client> Client::Connect(const std::string& address, const ConnectOptions& options) {
  auto connection = std::make_shared<Connection>(address, options.call_timeout);
  absl::Status status = connection->StartLease(options.lease_ttl, options.connect_timeout);
  if (!status.ok()) return status;
  return Client(std::move(connection));
}

absl::StatusOr<Parameters> Client::CreateParameters(const NamedTensors& tensors,
                                                    const std::vector<std::string>& frozen) const {
  v1::CreateParametersRequest request;
  for (const auto& [name, tensor] : tensors) {
    v1::NamedTensor& entry = *request.add_tensors();
    entry.set_name(name);
    Encode(tensor, *entry.mutable_tensor());
  }
  return Create(connection_, request, frozen);
}

absl::StatusOr<Parameters> Client::InitializeParameters(const std::string& text,
                                                        const InitializerOptions& options) const {
  v1::CreateParametersRequest request;
  v1::Initializer& initializer = *request.mutable_initializer();
  Encode(options.outputs, *initializer.mutable_outputs());
  v1::Computation& computation = *initializer.mutable_computation();
  computation.set_text(text);
  Encode(options.inputs, computation);
  Encode(options.constants, computation);
  if (options.seed) computation.set_seed(*options.seed);
  return Create(connection_, request, options.frozen);
}

absl::StatusOr<Graph> Client::CreateGraph(const std::string& text) const {
  v1::CreateGraphRequest request;
  request.set_text(text);
  const auto response = connection_->Call(&Stub::CreateGraph, request);
  if (!response.ok()) return response.status();
  return Graph(connection_, response->graph());
}

absl::StatusOr<ServerInfo> Client::Info() const { return GetInfo(*connection_); }

absl::StatusOr<ServerStatus> GetServerStatus(const std::string& address, absl::Duration timeout) {
  Connection connection(address, timeout);
  const absl::StatusOr<bool> serving = connection.CheckHealth();
  if (!serving.ok()) return serving.status();
  absl::StatusOr<ServerInfo> info = GetInfo(connection);
  if (!info.ok()) return info.status();
  return ServerStatus{.serving = *serving, .info = *std::move(info)};
}

}  // namespace gradwire::client

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gradwire/v1/service.grpc.pb.h"

namespace gradwire::bench {

// A connection of its own, set up as Gradwire's client does it.
std::shared_ptr<v1::GradwireService::Stub> ConnectAnew(const std::string& address);

// A gRPC server that does no work, in a child process that ends with this one: the floor under any
// call's time.
class EmptyServer {
 public:
  // It forks, so call it before any other use of gRPC or threads.
  static absl::StatusOr<EmptyServer> Start();

  // The same server, over a connection of its own.
  EmptyServer Reconnect() const { return EmptyServer(port_); }

  std::string address() const;
  absl::Status Call() const;
  // The function sends one empty message, and waits for one.
  std::function<absl::Status()> OpenStream() const;
  // Streams of 1 MiB chunks, which neither side keeps.
  absl::Status Upload(int64_t size_bytes) const;
  absl::Status Download(int64_t size_bytes) const;

 private:
  explicit EmptyServer(int port);

  int port_;
  std::shared_ptr<v1::GradwireService::Stub> stub_;
};

}  // namespace gradwire::bench

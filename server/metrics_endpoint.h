#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "server/address.h"

namespace httplib {
class Server;
}

namespace gradwire::server {

// Serves /metrics and /healthz over HTTP until it is destroyed.
//
// prometheus::Exposer would do this on civetweb, whose threads have small fixed stacks. OpenBLAS's
// thread-local storage takes 60 KiB of each, and then any 404 overflows the stack.
class MetricsEndpoint {
 public:
  // The functions are called on other threads, for each request.
  static absl::StatusOr<std::unique_ptr<MetricsEndpoint>> Start(const Address& address,
                                                                std::function<std::string()> page,
                                                                std::function<bool()> is_serving);
  ~MetricsEndpoint();

  // With the port that was bound.
  const Address& address() const { return address_; }

 private:
  MetricsEndpoint(std::unique_ptr<httplib::Server> http, Address address);

  const std::unique_ptr<httplib::Server> http_;
  const Address address_;
  std::thread listener_;
};

// Whether the server whose endpoint is at `address` says that it is serving.
bool ProbeHealth(const Address& address);

}  // namespace gradwire::server

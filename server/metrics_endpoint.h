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

// Serves /metrics over HTTP until it is destroyed.
//
// prometheus::Exposer would do this on civetweb, whose threads have small fixed stacks. OpenBLAS's
// thread-local storage takes 60 KiB of each, and then any 404 overflows the stack.
class MetricsEndpoint {
 public:
  // `page` is called on other threads, for each scrape.
  static absl::StatusOr<std::unique_ptr<MetricsEndpoint>> Start(const Address& address,
                                                                std::function<std::string()> page);
  ~MetricsEndpoint();

  // With the port that was bound.
  const Address& address() const { return address_; }

 private:
  MetricsEndpoint(std::unique_ptr<httplib::Server> http, Address address);

  const std::unique_ptr<httplib::Server> http_;
  const Address address_;
  std::thread listener_;
};

}  // namespace gradwire::server

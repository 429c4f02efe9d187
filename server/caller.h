#pragma once

#include "absl/status/status.h"

namespace gradwire::server {

// Whoever waits for a call's reply.
class Caller {
 public:
  virtual ~Caller() = default;

  // kCancelled once the client has gone or its deadline has passed.
  virtual absl::Status CheckPresent() const = 0;
  // The same, and kServerStopping once the server is stopping.
  virtual absl::Status CheckWanted() const = 0;
};

}  // namespace gradwire::server

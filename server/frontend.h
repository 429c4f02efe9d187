#pragma once

#include <memory>

#include "server/backend.h"
#include "server/metrics.h"

namespace grpc {
class Service;
}

namespace gradwire::server {

// The gRPC service. It hands each call on, turns statuses and exceptions into gRPC's errors, and
// records metrics. Thread-safe.
class Frontend {
 public:
  static std::unique_ptr<Frontend> Create(Backend& backend, Metrics& metrics);
  virtual ~Frontend() = default;

  virtual grpc::Service& grpc_service() = 0;

  // From now on, new calls are UNAVAILABLE.
  virtual void RefuseNewCalls() = 0;
  virtual bool refusing() const = 0;
  // Whether no call is at work. A stream whose client is silent doesn't count.
  virtual bool idle() const = 0;
};

}  // namespace gradwire::server

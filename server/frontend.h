#pragma once

#include <memory>

#include "server/metrics.h"
#include "server/tenants.h"
#include "server/tokens.h"

namespace grpc {
class Service;
}

namespace gradwire::server {

// The gRPC service. It finds each call's tenant, hands the call on, turns statuses and exceptions
// into gRPC's errors, and logs and records it. Thread-safe.
class Frontend {
 public:
  // All must outlive it. Without `tokens`, every call is of one tenant.
  static std::unique_ptr<Frontend> Create(Tenants& tenants, const TokenFile* tokens,
                                          Metrics& metrics);
  virtual ~Frontend() = default;

  virtual grpc::Service& grpc_service() = 0;

  // Logs and records a call that was refused before it got here.
  virtual void NoteRefusedCall(absl::string_view path, const absl::Status& status) = 0;

  // From now on, new calls are UNAVAILABLE.
  virtual void RefuseNewCalls() = 0;
  virtual bool refusing() const = 0;
  // Whether no call is at work. A stream whose client is silent doesn't count.
  virtual bool idle() const = 0;
};

}  // namespace gradwire::server

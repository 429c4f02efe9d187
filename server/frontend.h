#pragma once

#include <memory>

#include "server/event_loop.h"
#include "server/gate.h"

namespace grpc {
class ServerCompletionQueue;
class Service;
}  // namespace grpc

namespace gradwire::server {

// The gRPC service. Each transfer has one of gRPC's threads, and all other calls go through a loop.
class Frontend {
 public:
  // The gate must outlive it.
  static std::unique_ptr<Frontend> Create(Gate& gate);
  virtual ~Frontend() = default;

  virtual grpc::Service& grpc_service() = 0;

  // Call it once the server has started, with one of its queues and that queue's loop.
  virtual void Start(grpc::ServerCompletionQueue* queue, EventLoop& loop) = 0;
};

}  // namespace gradwire::server

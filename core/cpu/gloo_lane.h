#pragma once

#include <gloo/rendezvous/context.h>
#include <gloo/transport/unbound_buffer.h>

#include <chrono>
#include <memory>

#include "absl/time/time.h"
#include "core/device/communicator.h"

namespace gradwire::cpu {

// Never 0, which to Gloo is no limit.
std::chrono::milliseconds GlooTimeout(absl::Time deadline);

// A connection to each other rank, whose waits another thread can end. Gloo itself leaves a thread
// asleep until its timeout if a connection closes in mid-message.
class GlooLane final : public gloo::rendezvous::Context {
 public:
  // Throws, as Gloo does.
  explicit GlooLane(const Membership& membership);

  void ThrowIfClosed();
  // Closes the connections, and makes the waits that are under way throw.
  void Interrupt();

 private:
  class Transport;

  std::shared_ptr<Transport> transport_;
  // Awaits a message that no peer sends, and so hears of each connection that closes.
  std::unique_ptr<gloo::transport::UnboundBuffer> sentinel_;
};

}  // namespace gradwire::cpu

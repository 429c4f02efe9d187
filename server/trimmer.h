#pragma once

#include <cstdint>

#include "core/device/device.h"
#include "server/clock.h"

namespace gradwire::server {

// Gives the system back the memory that calls have freed, once no call has computed for a while.
// A busy server keeps it, since a new block costs page faults or a call to the driver.
class Trimmer {
 public:
  explicit Trimmer(Clock::duration patience) : patience_(patience) {}

  // One thread calls it, a few times a second.
  void Poll(Device& device);

 private:
  const Clock::duration patience_;
  int64_t buffers_made_ = 0;
  Clock::time_point last_change_ = Clock::now();
};

}  // namespace gradwire::server

#include "server/trimmer.h"

#include <malloc.h>

#include <utility>

namespace gradwire::server {

void Trimmer::Poll(Device& device) {
  const int64_t buffers_made = device.memory_usage().buffers_made;
  if (std::exchange(buffers_made_, buffers_made) != buffers_made) last_change_ = Clock::now();
  if (Clock::now() - last_change_ < patience_) return;
  device.TrimMemory();
  malloc_trim(0);
  last_change_ = Clock::now();  // Leases that end later free more.
}

}  // namespace gradwire::server

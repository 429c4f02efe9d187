// What all objects on the server, and all calls, have in common.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"

namespace gradwire::client {

class Reference;

// Refers to an object on the server. Copies refer to the same object. When the last one is gone,
// the connection's next call releases the object, at no extra round trip, unless it has a name.
// Thread-safe.
class Handle {
 public:
  // Handles come from calls.
  explicit Handle(std::shared_ptr<Reference> reference) : reference_(std::move(reference)) {}

  // The handle on the wire.
  const std::string& id() const;

  // Releases the object now, for all clients if it has a name. Any later use of it is NOT_FOUND;
  // releasing again is harmless.
  absl::Status Release() const;

  // As Client::Save, but fails unless this object is alive and has a name, and so is in the save.
  absl::Status Save() const;

 private:
  friend class Reference;

  std::shared_ptr<Reference> reference_;
};

// Shares a new object: any client can open it by the name, and it lives until one releases it.
struct Naming {
  // Empty leaves the object to this client.
  std::string name;
  // Opens the object of that name if there is one, so that workers may race to create it.
  bool exist_ok = false;
};

// Lets the caller repeat a call, which then gets the first one's result and does nothing. It must
// be unique among the server's clients. If it is empty, the client makes one for its own retries.
using RequestId = std::string;

// What a call cost.
struct Stats {
  int64_t launches = 0;
  int64_t transfers = 0;
  int64_t host_waits = 0;
  int64_t moved_bytes = 0;  // Of the device's memory, read and written by the launches.
  double queue_seconds = 0;
  double compile_seconds = 0;
  double compute_seconds = 0;
  std::string device;
};

}  // namespace gradwire::client

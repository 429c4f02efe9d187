#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "core/device/device.h"
#include "core/engine/errors.h"

namespace gradwire::server {

struct CollectiveCost {
  double meeting_seconds = 0;  // Waiting for the other ranks, and for the group's turn.
  double moving_seconds = 0;
  int64_t size_bytes = 0;
  bool connected = false;  // Whether the ranks had to connect first.
};

// Whoever waits for a call's reply.
class Caller {
 public:
  virtual ~Caller() = default;

  // kCancelled once the client has gone or its deadline has passed.
  virtual absl::Status CheckPresent() const = 0;
  // The same, and kServerStopping once the server is stopping.
  virtual absl::Status CheckWanted() const = 0;
  virtual absl::Time deadline() const { return absl::InfiniteFuture(); }

  // For the log and the metrics. A batch or a stream notes each of its steps.
  virtual void NoteRequestId(absl::string_view /*id*/) const {}
  virtual void NoteCost(const CallStats& /*stats*/) const {}
  virtual void NoteCollective(const CollectiveCost& /*cost*/) const {}
  virtual void NoteRefusal(Reason /*reason*/) const {}
};

}  // namespace gradwire::server

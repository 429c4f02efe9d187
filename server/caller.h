#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "core/device/device.h"
#include "core/engine/errors.h"

namespace gradwire::server {

// Whoever waits for a call's reply.
class Caller {
 public:
  virtual ~Caller() = default;

  // kCancelled once the client has gone or its deadline has passed.
  virtual absl::Status CheckPresent() const = 0;
  // The same, and kServerStopping once the server is stopping.
  virtual absl::Status CheckWanted() const = 0;

  // For the log and the metrics. A batch or a stream notes each of its steps.
  virtual void NoteRequestId(absl::string_view /*id*/) const {}
  virtual void NoteCost(const CallStats& /*stats*/) const {}
  virtual void NoteRefusal(Reason /*reason*/) const {}
};

}  // namespace gradwire::server

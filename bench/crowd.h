// Many clients at once, each of which makes its next call when the last is answered.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "gradwire/v1/batch.pb.h"

namespace gradwire::bench {

// Calls count only once every client has been in its loop for a while, as they start by turns.
struct Spell {
  absl::Duration warm_up;
  absl::Duration length;
};

struct CrowdTimes {
  std::vector<double> call_ms;
  double seconds = 0;
};

// Repeats each call on a thread of its own.
absl::StatusOr<CrowdTimes> TimeOnThreads(const std::vector<std::function<absl::Status()>>& calls,
                                         Spell spell);

// Repeats each step on a connection of its own, from one thread that never blocks on any. A
// gradient gets a new request id each time, and releases the last one's result.
absl::StatusOr<CrowdTimes> TimeOnEventLoop(const std::string& address,
                                           const std::vector<v1::Step>& steps, Spell spell);

}  // namespace gradwire::bench

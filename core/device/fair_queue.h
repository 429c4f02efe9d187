#pragma once

#include <list>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "core/base/job.h"

namespace gradwire {

// Gives the device to one run at a time. Of the accounts that wait, the one that has had it for the
// shortest time goes next, however many runs the others have queued. Thread-safe.
class FairQueue {
 public:
  // Waits for the turn of the thread's job. If that is no longer wanted, it gives up and holds
  // none.
  absl::Status Enter();
  // Ends the turn, for which its account is charged `seconds`.
  void Leave(double seconds);

  int waiting() const;

 private:
  struct Waiter {
    const Account* account = nullptr;
    bool is_chosen = false;
  };

  mutable absl::Mutex mutex_;
  std::list<Waiter*> waiters_ ABSL_GUARDED_BY(mutex_);  // In order of arrival.
  absl::flat_hash_map<const Account*, double> seconds_had_ ABSL_GUARDED_BY(mutex_);
  // What the account with the latest turn had had. One that was idle starts from here, and so
  // cannot save up time.
  double floor_seconds_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_taken_ ABSL_GUARDED_BY(mutex_) = false;
  const Account* holder_ ABSL_GUARDED_BY(mutex_) = nullptr;
};

}  // namespace gradwire

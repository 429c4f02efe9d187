#include "core/device/fair_queue.h"

#include <algorithm>

#include "absl/time/time.h"

namespace gradwire {

absl::Status FairQueue::Enter() {
  constexpr absl::Duration kLookInterval = absl::Milliseconds(20);
  Waiter self = {.account = JobScope::account().get()};
  const absl::MutexLock lock(&mutex_);
  double& seconds_had = seconds_had_[self.account];
  seconds_had = std::max(seconds_had, floor_seconds_);
  if (!std::exchange(is_taken_, true)) {
    holder_ = self.account;
    floor_seconds_ = seconds_had;
    return absl::OkStatus();
  }
  const auto place = waiters_.insert(waiters_.end(), &self);
  while (!mutex_.AwaitWithTimeout(absl::Condition(&self.is_chosen), kLookInterval)) {
    mutex_.Unlock();
    absl::Status wanted = JobScope::CheckWanted();
    mutex_.Lock();
    if (wanted.ok() || self.is_chosen) continue;
    waiters_.erase(place);
    return wanted;
  }
  return absl::OkStatus();
}

void FairQueue::Leave(double seconds) {
  const absl::MutexLock lock(&mutex_);
  seconds_had_[holder_] += seconds;
  is_taken_ = !waiters_.empty();
  if (!is_taken_) return;
  auto next = waiters_.begin();
  for (auto each = next; each != waiters_.end(); ++each) {
    if (seconds_had_.at((*each)->account) < seconds_had_.at((*next)->account)) next = each;
  }
  holder_ = (*next)->account;
  floor_seconds_ = std::max(floor_seconds_, seconds_had_.at(holder_));
  (*next)->is_chosen = true;
  waiters_.erase(next);
}

int FairQueue::waiting() const {
  const absl::MutexLock lock(&mutex_);
  return static_cast<int>(waiters_.size());
}

}  // namespace gradwire

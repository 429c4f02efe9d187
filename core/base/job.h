// On whose behalf a thread works. Every layer of the core allocates or loops, so this is found
// through the thread, and not passed down through all of them.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"

namespace gradwire {

// One tenant's part of a device. Thread-safe.
struct Account {
  explicit Account(int64_t limit = 0) : limit_bytes(limit) {}

  const int64_t limit_bytes;  // 0 means only the device's own.
  std::atomic<int64_t> used_bytes = 0;
};

// While it lives, the thread's device memory and device time count against `account`, and its long
// loops stop once `check_wanted` fails. Either may be null. Scopes nest.
class JobScope {
 public:
  explicit JobScope(std::shared_ptr<Account> account,
                    std::function<absl::Status()> check_wanted = nullptr)
      : account_(std::move(account)),
        check_wanted_(std::move(check_wanted)),
        outer_(std::exchange(Current(), this)) {}
  JobScope(const JobScope&) = delete;
  JobScope& operator=(const JobScope&) = delete;
  ~JobScope() { Current() = outer_; }

  // Null outside any scope.
  static std::shared_ptr<Account> account() { return Current() ? Current()->account_ : nullptr; }

  // Cheap enough to call for each kernel: it really asks only every few milliseconds.
  static absl::Status CheckWanted() {
    return Current() != nullptr ? Current()->Check() : absl::OkStatus();
  }

  // For a job that is about to change something in place, and so must then finish.
  static void NeverStop() {
    if (Current() != nullptr) Current()->check_wanted_ = nullptr;
  }

 private:
  friend class SharedJob;

  static constexpr std::chrono::milliseconds kCheckInterval{5};

  absl::Status Check() {
    if (check_wanted_ == nullptr) return absl::OkStatus();
    const auto now = std::chrono::steady_clock::now();
    if (now < next_check_) return absl::OkStatus();
    next_check_ = now + kCheckInterval;
    return check_wanted_();
  }

  static JobScope*& Current() {
    thread_local JobScope* current = nullptr;
    return current;
  }

  const std::shared_ptr<Account> account_;
  std::function<absl::Status()> check_wanted_;
  JobScope* const outer_;
  std::chrono::steady_clock::time_point next_check_ =
      std::chrono::steady_clock::now() + kCheckInterval;
};

// The job of the thread that made this, for all the threads that share its work. Thread-safe.
class SharedJob {
 public:
  // The first failure, whether of the job or of a thread. The work should then stop.
  absl::Status Check() {
    const absl::MutexLock lock(&mutex_);
    if (status_.ok() && job_ != nullptr) status_ = job_->Check();
    return status_;
  }

  void Fail(const absl::Status& status) {
    const absl::MutexLock lock(&mutex_);
    status_.Update(status);
  }

 private:
  JobScope* const job_ = JobScope::Current();
  absl::Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gradwire

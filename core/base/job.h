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
    JobScope* job = Current();
    if (job == nullptr || job->check_wanted_ == nullptr) return absl::OkStatus();
    const auto now = std::chrono::steady_clock::now();
    if (now < job->next_check_) return absl::OkStatus();
    job->next_check_ = now + kCheckInterval;
    return job->check_wanted_();
  }

  // For a job that is about to change something in place, and so must then finish.
  static void NeverStop() {
    if (Current() != nullptr) Current()->check_wanted_ = nullptr;
  }

 private:
  static constexpr std::chrono::milliseconds kCheckInterval{5};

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

}  // namespace gradwire

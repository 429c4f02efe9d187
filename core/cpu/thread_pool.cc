#include "core/cpu/thread_pool.h"

#include <chrono>

namespace gradwire::cpu {
namespace {

// Waking a thread takes tens of microseconds. This spans the gaps between a plan's parallel steps.
constexpr std::chrono::microseconds kPollTime(500);

// Returns once `value` differs from `old`.
void AwaitChange(const std::atomic<int>& value, int old) {
  const auto deadline = std::chrono::steady_clock::now() + kPollTime;
  while (value.load() == old && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::yield();
  }
  value.wait(old);
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  for (int thread = 1; thread < threads; ++thread) {
    workers_.emplace_back([this, thread] { Serve(thread); });
  }
}

ThreadPool::~ThreadPool() {
  unclaimed_ = kStop;
  unclaimed_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Run(int parts, Task task) {
  task_ = &task;
  parts_ = parts;
  unfinished_ = parts;
  unclaimed_ = parts;
  unclaimed_.notify_all();
  RunUnclaimedParts(0);
  for (int left = unfinished_; left > 0; left = unfinished_) AwaitChange(unfinished_, left);
}

void ThreadPool::Serve(int thread) {
  while (unclaimed_ != kStop) {
    RunUnclaimedParts(thread);
    AwaitChange(unclaimed_, 0);
  }
}

void ThreadPool::RunUnclaimedParts(int thread) {
  for (int left = unclaimed_; left > 0; left = unclaimed_) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    (*task_)(parts_ - left, thread);
    if (--unfinished_ == 0) unfinished_.notify_all();
  }
}

}  // namespace gradwire::cpu

#include "core/cpu/thread_pool.h"

#include <chrono>

#include "core/base/math.h"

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

ThreadPool::ThreadPool(int threads) : shares_(threads) {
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
  for (int thread = 0, start = 0; thread < threads(); start = shares_[thread++].end) {
    shares_[thread].next.store(start, std::memory_order_relaxed);
    shares_[thread].end = static_cast<int>(CeilDiv(int64_t{parts} * (thread + 1), threads()));
  }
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

int ThreadPool::TakePart(int thread) {
  for (;; thread = (thread + 1) % threads()) {
    Share& share = shares_[thread];
    if (share.next >= share.end) continue;
    if (const int part = share.next++; part < share.end) return part;
  }
}

void ThreadPool::RunUnclaimedParts(int thread) {
  for (int left = unclaimed_; left > 0; left = unclaimed_) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    (*task_)(TakePart(thread), thread);
    if (--unfinished_ == 0) unfinished_.notify_all();
  }
}

}  // namespace gradwire::cpu

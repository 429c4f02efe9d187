#pragma once

#include <atomic>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace gradwire::cpu {

// Threads that help whichever thread calls Run. Unlike an OpenMP team they belong to no one caller,
// nobody waits for one that hasn't begun, and an idle one gives way to any other thread.
class ThreadPool {
 public:
  // `thread` is below threads(), and 0 on the caller.
  using Task = absl::FunctionRef<void(int part, int thread)>;

  // The caller counts as one of `threads`.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }

  // Returns when all the parts have run. One call at a time.
  void Run(int parts, Task task);

 private:
  static constexpr int kStop = -1;

  // A thread starts on the same share of each step, whose operands are then in its own cache.
  struct alignas(64) Share {
    std::atomic<int> next = 0;
    int end = 0;
  };

  void Serve(int thread);
  void RunUnclaimedParts(int thread);
  // For a thread that has claimed a part, so one is left somewhere.
  int TakePart(int thread);

  // These two are set before parts are offered, and used only by a thread that has claimed one.
  const Task* task_ = nullptr;
  std::vector<Share> shares_;  // By thread.
  std::atomic<int> unclaimed_ = 0;
  std::atomic<int> unfinished_ = 0;
  std::vector<std::thread> workers_;
};

}  // namespace gradwire::cpu

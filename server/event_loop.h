#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <list>
#include <memory>
#include <thread>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "server/clock.h"

namespace grpc {
class CompletionQueue;
}

namespace gradwire::server {

// Handles the events of a gRPC completion queue, each on the thread that took it. Passing a quick
// call to another thread would cost more than the call does, so a few threads serve all clients.
// A handler may still block: another thread then listens in its place. Thread-safe.
class EventLoop {
 public:
  // Each tag of the queue points to one of these.
  using Handler = std::function<void(bool ok)>;

  // While one lives, its holder may start operations on the queue.
  class User {
   public:
    explicit User(EventLoop& loop) : loop_(loop) { ++loop_.users_; }
    User(const User&) = delete;
    User& operator=(const User&) = delete;
    ~User() {
      if (is_active_) --loop_.active_users_;
      --loop_.users_;
    }

    // Says that a client is now behind it. The more there are, the more threads listen.
    void Activate() {
      if (!std::exchange(is_active_, true)) ++loop_.active_users_;
    }

   private:
    EventLoop& loop_;
    bool is_active_ = false;
  };

  // The queue must outlive this.
  EventLoop(grpc::CompletionQueue& queue, int cores);
  // Waits for the users, so shut the server down first. It then shuts the queue down.
  ~EventLoop();

  grpc::CompletionQueue& queue() const { return queue_; }

  // A handler calls this before work that might block. False means that it must not, since the
  // system has no thread to listen meanwhile. A wrong `expects_quick` is noticed within 2 ms.
  [[nodiscard]] bool PrepareToWork(bool expects_quick);

 private:
  // False where there is none, and none can be started.
  bool FindListener();
  // An exception would leave a call or a whole method unanswered, which is worse than a restart.
  void Handle(void* tag, bool ok) noexcept;
  void Serve();
  // For the next event. False once the queue has been shut down.
  bool Listen(void*& tag, bool& ok);
  // Until it is needed again. False where the thread should end instead.
  bool Rest();
  void Watch();
  // The watcher's last resort. No handler that it runs is allowed to block.
  void StandIn();

  grpc::CompletionQueue& queue_;
  const int cores_;
  std::atomic<int> users_ = 0;
  std::atomic<int> active_users_ = 0;
  std::atomic<int> listeners_ = 0;  // Threads that wait for an event, or are on their way to.
  std::atomic<int> handlers_ = 0;
  std::atomic<int64_t> events_ = 0;
  std::atomic<Clock::time_point> next_poll_time_;
  std::atomic<Clock::time_point> wary_until_;  // Till then, no work counts as quick.
  std::atomic<bool> had_no_work_ = false;      // Since the watcher last looked.
  std::atomic<bool> is_watched_ = false;
  std::atomic<bool> is_ending_ = false;

  absl::Mutex mutex_;
  absl::CondVar wake_up_;
  int resting_ ABSL_GUARDED_BY(mutex_) = 0;
  int wake_ups_ ABSL_GUARDED_BY(mutex_) = 0;  // That no thread has answered yet.
  std::list<std::future<void>> threads_ ABSL_GUARDED_BY(mutex_);
  std::thread watcher_;
};

}  // namespace gradwire::server

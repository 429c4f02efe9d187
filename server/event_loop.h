#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <list>
#include <memory>
#include <thread>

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
    ~User() { --loop_.users_; }

   private:
    EventLoop& loop_;
  };

  // The queue must outlive this.
  EventLoop(grpc::CompletionQueue& queue, int cores);
  // Waits for the users, so shut the server down first. It then shuts the queue down.
  ~EventLoop();

  grpc::CompletionQueue& queue() const { return queue_; }

  // For a handler that expects to take long. Otherwise that is noticed within two milliseconds.
  void FindListener();

 private:
  void Serve();
  // For the next event. False once the queue has been shut down.
  bool Listen(void*& tag, bool& ok);
  // Until it is needed again. False where the thread should end instead.
  bool Rest();
  void Watch();

  grpc::CompletionQueue& queue_;
  const int cores_;
  const int most_listeners_;  // More would mostly wake one another.
  std::atomic<int> users_ = 0;
  std::atomic<int> listeners_ = 0;  // Threads that wait for an event, or are on their way to.
  std::atomic<int> handlers_ = 0;
  std::atomic<int64_t> events_ = 0;
  std::atomic<Clock::time_point> next_poll_time_;
  std::atomic<bool> had_no_work_ = false;  // Since the watcher last looked.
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

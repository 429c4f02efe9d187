#include "server/event_loop.h"

#include <grpcpp/completion_queue.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <utility>

#include "absl/time/clock.h"

namespace gradwire::server {
namespace {

constexpr std::chrono::milliseconds kWatchInterval(1);
// One call that blocks unexpectedly may be the first of a thousand.
constexpr std::chrono::milliseconds kWaryTime(20);
constexpr int kMostRestingThreads = 64;
// A thread's cache in malloc keeps hundreds of pages from going back to the system.
constexpr absl::Duration kLongestRest = absl::Seconds(1);
// With fewer, the listeners would mostly wake one another.
constexpr int kUsersPerListener = 4;
// A client in a loop sends its next call within this, and waking a core costs more than that call.
constexpr std::chrono::microseconds kPollTime(150);
// One look at the queue takes this long only where another thread needs the core.
constexpr std::chrono::microseconds kLongestPoll(25);
constexpr std::chrono::milliseconds kPollPause(2);

thread_local bool is_watcher = false;

}  // namespace

EventLoop::EventLoop(grpc::CompletionQueue& queue, int cores)
    : queue_(queue), cores_(cores), watcher_([this] { Watch(); }) {
  FindListener();
}

EventLoop::~EventLoop() {
  while (users_ > 0) std::this_thread::sleep_for(kWatchInterval);
  is_ending_ = true;
  is_watched_ = true;
  is_watched_.notify_one();
  watcher_.join();
  queue_.Shutdown();
  std::list<std::future<void>> threads;  // Which wait for their threads as they go.
  const absl::MutexLock lock(&mutex_);
  threads.swap(threads_);
  wake_up_.SignalAll();
}

bool EventLoop::PrepareToWork(bool expects_quick) {
  if (is_watcher) return false;
  return (expects_quick && Clock::now() > wary_until_.load()) || FindListener();
}

bool EventLoop::FindListener() {
  if (int none = 0; !listeners_.compare_exchange_strong(none, 1)) return true;
  const absl::MutexLock lock(&mutex_);
  if (resting_ > wake_ups_) {
    ++wake_ups_;
    wake_up_.Signal();
    return true;
  }
  std::erase_if(threads_, [](const std::future<void>& thread) {
    return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  try {
    std::list<std::future<void>> one(1);
    one.front() = std::async(std::launch::async, [this] { Serve(); });
    threads_.splice(threads_.end(), one);
  } catch (const std::exception&) {
    --listeners_;
    return false;
  }
  return true;
}

bool EventLoop::Listen(void*& tag, bool& ok) {
  const Clock::time_point start = Clock::now();
  const bool polls = listeners_ == 1 && handlers_ == 0 && start >= next_poll_time_.load();
  for (Clock::time_point now = start; polls && now - start < kPollTime;) {
    const auto status = queue_.AsyncNext(&tag, &ok, gpr_time_0(GPR_CLOCK_MONOTONIC));
    if (status != grpc::CompletionQueue::TIMEOUT) return status == grpc::CompletionQueue::GOT_EVENT;
    had_no_work_ = true;
    std::this_thread::yield();
    if (const Clock::time_point before = std::exchange(now, Clock::now());
        now - before > kLongestPoll) {
      next_poll_time_ = now + kPollPause;
      break;
    }
  }
  return queue_.Next(&tag, &ok);
}

void EventLoop::Handle(void* tag, bool ok) noexcept {
  ++events_;
  if (!is_watched_.exchange(true)) is_watched_.notify_one();
  ++handlers_;
  // The handler may destroy its owner, and so itself.
  const Handler handler = *static_cast<const Handler*>(tag);
  handler(ok);
  --handlers_;
}

void EventLoop::Serve() {
  void* tag = nullptr;
  for (bool ok = false; Listen(tag, ok);) {
    --listeners_;
    Handle(tag, ok);
    if (listeners_ < std::min(1 + active_users_ / kUsersPerListener, cores_)) {
      ++listeners_;
    } else if (!Rest()) {
      return;
    }
  }
}

bool EventLoop::Rest() {
  const absl::MutexLock lock(&mutex_);
  if (resting_ >= kMostRestingThreads) return false;
  ++resting_;
  const absl::Time end = absl::Now() + kLongestRest;
  while (wake_ups_ == 0 && !is_ending_ && !wake_up_.WaitWithDeadline(&mutex_, end)) {
  }
  --resting_;
  if (wake_ups_ == 0) return false;
  --wake_ups_;
  return true;
}

void EventLoop::StandIn() {
  const auto end = std::chrono::system_clock::now() + kWaryTime;
  void* tag = nullptr;
  for (bool ok = false; std::chrono::system_clock::now() < end &&
                        queue_.AsyncNext(&tag, &ok, end) == grpc::CompletionQueue::GOT_EVENT;) {
    Handle(tag, ok);
  }
}

void EventLoop::Watch() {
  is_watcher = true;
  while (!is_ending_) {
    const int64_t events_before = events_;
    std::this_thread::sleep_for(kWatchInterval);
    const bool is_still = events_ == events_before;
    const bool is_behind = !had_no_work_.exchange(false);
    if (is_still && listeners_ == 0) {
      wary_until_ = Clock::now() + kWaryTime;
      if (!FindListener()) StandIn();
    } else if (is_behind && handlers_ < cores_) {
      FindListener();
    }
    if (!is_still || listeners_ == 0) continue;
    // An idle server does not tick. An event from here on finds the flag clear, and sets it.
    is_watched_ = false;
    if (events_ == events_before && !is_ending_) is_watched_.wait(false);
  }
}

}  // namespace gradwire::server

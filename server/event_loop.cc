#include "server/event_loop.h"

#include <grpcpp/completion_queue.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <utility>

namespace gradwire::server {
namespace {

constexpr std::chrono::milliseconds kWatchInterval(1);
constexpr int kMostRestingThreads = 64;
// A client in a loop sends its next call within this, and waking a core costs more than that call.
constexpr std::chrono::microseconds kPollTime(150);
// One look at the queue takes this long only where another thread needs the core.
constexpr std::chrono::microseconds kLongestPoll(25);
constexpr std::chrono::milliseconds kPollPause(2);

}  // namespace

EventLoop::EventLoop(grpc::CompletionQueue& queue, int cores)
    : queue_(queue),
      cores_(cores),
      most_listeners_(std::max(cores / 2, 1)),
      watcher_([this] { Watch(); }) {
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

void EventLoop::FindListener() {
  if (int none = 0; !listeners_.compare_exchange_strong(none, 1)) return;
  const absl::MutexLock lock(&mutex_);
  if (resting_ > wake_ups_) {
    ++wake_ups_;
    return wake_up_.Signal();
  }
  std::erase_if(threads_, [](const std::future<void>& thread) {
    return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  try {
    std::list<std::future<void>> one(1);
    one.front() = std::async(std::launch::async, [this] { Serve(); });
    threads_.splice(threads_.end(), one);
  } catch (const std::exception&) {
    --listeners_;  // The system has no thread to give just now. The watcher will ask again.
  }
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

void EventLoop::Serve() {
  void* tag = nullptr;
  for (bool ok = false; Listen(tag, ok);) {
    --listeners_;
    ++events_;
    if (!is_watched_.exchange(true)) is_watched_.notify_one();
    ++handlers_;
    // The handler may destroy its owner, and so itself.
    const Handler handler = *static_cast<const Handler*>(tag);
    handler(ok);
    --handlers_;
    if (listeners_ < most_listeners_) {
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
  while (wake_ups_ == 0 && !is_ending_) wake_up_.Wait(&mutex_);
  --resting_;
  return wake_ups_ > 0 && wake_ups_-- > 0;
}

void EventLoop::Watch() {
  while (!is_ending_) {
    const int64_t events_before = events_;
    std::this_thread::sleep_for(kWatchInterval);
    const bool is_still = events_ == events_before;
    // If no thread listens, another helps where they are stuck, or behind with a core to spare.
    if (const bool is_behind = !had_no_work_.exchange(false);
        is_still || (is_behind && handlers_ < cores_))
      FindListener();
    if (!is_still || listeners_ == 0) continue;
    // An idle server does not tick. An event from here on finds the flag clear, and sets it.
    is_watched_ = false;
    if (events_ == events_before && !is_ending_) is_watched_.wait(false);
  }
}

}  // namespace gradwire::server

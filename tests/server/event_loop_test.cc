#include "server/event_loop.h"

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <latch>
#include <optional>
#include <thread>

namespace gradwire::server {
namespace {

// A fault in the loop shows as a latch that never opens.
class EventLoopTest : public testing::TestWithParam<int> {
 protected:
  void Post(EventLoop::Handler& handler, std::chrono::milliseconds delay = {}) {
    alarms_.emplace_back().Set(&queue_, std::chrono::system_clock::now() + delay, &handler);
  }

  grpc::CompletionQueue queue_;
  std::deque<grpc::Alarm> alarms_;
  std::optional<EventLoop> loop_{std::in_place, queue_, GetParam()};
};

TEST_P(EventLoopTest, HandlersThatBlockWithoutWarningHoldUpNoOthers) {
  constexpr int kCount = 100;
  // The second round finds some threads resting, and some ended.
  for (int round = 0; round < 2; ++round) {
    const auto all_are_running = std::make_shared<std::latch>(kCount + 1);
    std::atomic<int> handled = 0;
    EventLoop::Handler block = [all_are_running, &handled](bool ok) {
      handled += ok ? 1 : 0;
      all_are_running->arrive_and_wait();
    };
    for (int i = 0; i < kCount; ++i) Post(block);
    all_are_running->arrive_and_wait();
    EXPECT_EQ(handled, kCount);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));  // The watcher falls asleep.
  }
}

TEST_P(EventLoopTest, ThreadsThatAreNoLongerNeededEnd) {
  constexpr int kCount = 40;
  const auto all_are_running = std::make_shared<std::latch>(kCount + 1);
  const auto alive = std::make_shared<int>();
  EventLoop::Handler block = [all_are_running, alive](bool /*ok*/) {
    thread_local const std::shared_ptr<int> kUntilTheThreadEnds = alive;
    all_are_running->arrive_and_wait();
  };
  for (int i = 0; i < kCount; ++i) Post(block);
  all_are_running->arrive_and_wait();
  for (int i = 0; i < 6000 && alive.use_count() > kCount / 4; ++i)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_LE(alive.use_count(), kCount / 4);

  std::atomic<bool> was_handled = false;
  EventLoop::Handler last = [&](bool ok) { was_handled = ok; };
  Post(last);
  loop_.reset();
  EXPECT_TRUE(was_handled);
}

TEST_P(EventLoopTest, ItEndsOnlyAfterItsUsers) {
  std::optional<EventLoop::User> user(std::in_place, *loop_);
  std::atomic<bool> was_handled = false;
  EventLoop::Handler second = [&](bool ok) {
    was_handled = ok;
    user.reset();
  };
  grpc::Alarm later;
  EventLoop::Handler first = [&](bool /*ok*/) {
    later.Set(&queue_, std::chrono::system_clock::now(), &second);
  };
  Post(first, std::chrono::milliseconds(20));
  loop_.reset();
  EXPECT_TRUE(was_handled);
}

INSTANTIATE_TEST_SUITE_P(Cores, EventLoopTest, testing::Values(1, 2, 16));

}  // namespace
}  // namespace gradwire::server

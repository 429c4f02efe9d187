#include "core/device/fair_queue.h"

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <thread>
#include <vector>

namespace gradwire {
namespace {

class FairQueueTest : public testing::Test {
 protected:
  // Returns once the run is waiting. In its turn it notes `label`.
  void Queue(const std::shared_ptr<Account>& account, char label, double seconds) {
    const int earlier = queue_.waiting();
    runs_.emplace_back([=, this] {
      const JobScope job(account);
      ASSERT_TRUE(queue_.Enter().ok());
      order_ += label;
      queue_.Leave(seconds);
    });
    while (queue_.waiting() == earlier) std::this_thread::yield();
  }

  std::string Finish() {
    queue_.Leave(0);
    runs_.clear();
    return order_;
  }

  FairQueue queue_;
  const std::shared_ptr<Account> greedy_ = std::make_shared<Account>();
  const std::shared_ptr<Account> modest_ = std::make_shared<Account>();
  std::string order_;
  std::vector<std::jthread> runs_;
};

TEST_F(FairQueueTest, AccountsGetEqualTimeHoweverManyRunsTheyQueue) {
  ASSERT_TRUE(queue_.Enter().ok());
  for (const char label : {'A', 'B', 'C'}) Queue(greedy_, label, 2.5);
  for (const char label : {'1', '2', '3', '4'}) Queue(modest_, label, 1);
  EXPECT_EQ(Finish(), "A123B4C");
}

TEST_F(FairQueueTest, AnIdleAccountSavesUpNoTime) {
  const JobScope job(greedy_);
  ASSERT_TRUE(queue_.Enter().ok());
  queue_.Leave(1000);
  ASSERT_TRUE(queue_.Enter().ok());
  for (const char label : {'1', '2'}) Queue(modest_, label, 1);
  for (const char label : {'A', 'B'}) Queue(greedy_, label, 1);
  EXPECT_EQ(Finish(), "1A2B");
}

TEST_F(FairQueueTest, ARunThatIsNoLongerWantedLeavesTheQueue) {
  ASSERT_TRUE(queue_.Enter().ok());
  const JobScope job(modest_, [] { return absl::CancelledError(); });
  EXPECT_TRUE(absl::IsCancelled(queue_.Enter()));
  EXPECT_EQ(queue_.waiting(), 0);
}

}  // namespace
}  // namespace gradwire

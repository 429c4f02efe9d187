#include "server/handle_table.h"

#include <gtest/gtest.h>

#include <set>

#include "core/engine/errors.h"

namespace gradwire::server {
namespace {

using std::chrono::seconds;

class HandleTableTest : public testing::Test {
 protected:
  std::string Add(Object object, absl::string_view lease = "") {
    std::string handle = table_.NewHandle(object).value();
    table_.Add(handle, std::move(object), lease);
    return handle;
  }

  bool IsLive(absl::string_view handle) { return table_.FindAny(handle).ok(); }
  bool IsFreed() const { return graph_.use_count() == 1; }

  void Wait(int count) {
    now_ += seconds(count);
    table_.Sweep();
  }

  Clock::time_point now_;
  HandleTable table_{
      {.idle_timeout = seconds(100), .max_handles = 50, .now = [this] { return now_; }}};
  const GraphRef graph_ = std::make_shared<ParsedGraph>();
};

TEST(HandleTableLimitTest, LargeGraphsAreRefusedUntilOneIsReleased) {
  HandleTable table({.max_host_bytes = 1'000'000});
  const GraphRef graph = std::make_shared<ParsedGraph>(ParsedGraph{.model_bytes = 600'000});
  const std::string handle = *table.NewHandle(graph);
  table.Add(handle, graph, "");
  EXPECT_EQ(ReasonOf(table.NewHandle(graph).status()), Reason::kLimitExceeded);
  EXPECT_TRUE(table.NewHandle(Lease{seconds(1)}).ok());
  table.Release(handle);
  EXPECT_TRUE(table.NewHandle(graph).ok());
}

TEST_F(HandleTableTest, ExpiryFreesALeaseWithAllThatItOwns) {
  const std::string lease = Add(Lease{seconds(10)});
  const std::string handle = Add(graph_, lease);
  Wait(9);
  EXPECT_FALSE(IsFreed());
  Wait(1);
  EXPECT_TRUE(IsFreed());
  EXPECT_EQ(table_.counts(), HandleCounts());
  EXPECT_EQ(ReasonOf(table_.Find<GraphRef>(handle).status()), Reason::kHandleNotFound);
  EXPECT_EQ(ReasonOf(table_.Find<Lease>(lease).status()), Reason::kLeaseNotFound);
}

TEST_F(HandleTableTest, UsingOneObjectRenewsItsWholeLease) {
  const std::string lease = Add(Lease{seconds(10)});
  const std::string used = Add(graph_, lease);
  const std::string unused = Add(graph_, lease);
  for (int i = 0; i < 30; ++i) {
    Wait(9);
    ASSERT_TRUE(IsLive(used));
  }
  EXPECT_TRUE(IsLive(unused));
}

TEST_F(HandleTableTest, ExpiredLeaseCannotBeRevivedBeforeTheSweep) {
  const std::string lease = Add(Lease{seconds(10)});
  now_ += seconds(10);
  EXPECT_FALSE(IsLive(lease));
  EXPECT_FALSE(IsLive(Add(graph_, lease)));
  EXPECT_TRUE(IsFreed());
}

TEST_F(HandleTableTest, ObjectsWithNoLeaseExpireOneByOne) {
  const std::string used = Add(graph_);
  const std::string unused = Add(graph_);
  Wait(60);
  EXPECT_TRUE(IsLive(used));
  Wait(60);
  EXPECT_FALSE(IsLive(unused));
  EXPECT_TRUE(IsLive(used));
  Wait(100);
  EXPECT_TRUE(IsFreed());
}

TEST_F(HandleTableTest, ReleasingTwiceIsHarmlessAndSparesTheLease) {
  const std::string lease = Add(Lease{seconds(10)});
  const std::string handle = Add(graph_, lease);
  table_.Release(handle);
  table_.Release(handle);
  EXPECT_TRUE(IsFreed());
  EXPECT_TRUE(IsLive(lease));
}

TEST_F(HandleTableTest, RevokingSparesOtherLeases) {
  const std::string revoked = Add(Lease{seconds(10)});
  const std::string lost = Add(graph_, revoked);
  const std::string kept = Add(graph_, Add(Lease{seconds(10)}));
  table_.Release(revoked);
  EXPECT_FALSE(IsLive(lost));
  EXPECT_TRUE(IsLive(kept));
}

TEST_F(HandleTableTest, WrongKindAndMissingHandleAreNotMistakenForDeadOnes) {
  EXPECT_EQ(ReasonOf(table_.Find<ParametersRef>(Add(graph_)).status()), Reason::kWrongHandleKind);
  EXPECT_EQ(ReasonOf(table_.Find<ParametersRef>("").status()), Reason::kInvalidRequest);
}

TEST_F(HandleTableTest, FullTableRefusesUntilSomethingIsReleased) {
  std::set<std::string> handles;
  for (int i = 0; i < 50; ++i) handles.insert(Add(graph_));
  EXPECT_EQ(handles.size(), 50);
  EXPECT_EQ(ReasonOf(table_.NewHandle(graph_).status()), Reason::kLimitExceeded);
  table_.Release(*handles.begin());
  EXPECT_FALSE(handles.contains(Add(graph_)));
}

}  // namespace
}  // namespace gradwire::server

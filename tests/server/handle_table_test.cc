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
    std::string handle = table.NewHandle(object).value();
    table.Add(handle, std::move(object), lease);
    return handle;
  }

  bool IsLive(absl::string_view handle) { return table.FindAny(handle).ok(); }
  bool IsFreed() const { return graph.use_count() == 1; }

  void Wait(int count) {
    now += seconds(count);
    table.Sweep();
  }

  Clock::time_point now;
  HandleTable table{
      {.idle_timeout = seconds(100), .max_handles = 50, .now = [this] { return now; }}};
  const GraphRef graph = std::make_shared<ParsedGraph>();
};

TEST_F(HandleTableTest, ExpiryFreesALeaseWithAllThatItOwns) {
  const std::string lease = Add(Lease{seconds(10)});
  const std::string handle = Add(graph, lease);
  Wait(9);
  EXPECT_FALSE(IsFreed());
  Wait(1);
  EXPECT_TRUE(IsFreed());
  EXPECT_EQ(table.counts(), HandleCounts());
  EXPECT_EQ(ReasonOf(table.Find<GraphRef>(handle).status()), Reason::kHandleNotFound);
  EXPECT_EQ(ReasonOf(table.Find<Lease>(lease).status()), Reason::kLeaseNotFound);
}

TEST_F(HandleTableTest, UsingOneObjectRenewsItsWholeLease) {
  const std::string lease = Add(Lease{seconds(10)});
  const std::string used = Add(graph, lease);
  const std::string unused = Add(graph, lease);
  for (int i = 0; i < 30; ++i) {
    Wait(9);
    ASSERT_TRUE(IsLive(used));
  }
  EXPECT_TRUE(IsLive(unused));
}

TEST_F(HandleTableTest, ExpiredLeaseCannotBeRevivedBeforeTheSweep) {
  const std::string lease = Add(Lease{seconds(10)});
  now += seconds(10);
  EXPECT_FALSE(IsLive(lease));
  EXPECT_FALSE(IsLive(Add(graph, lease)));
  EXPECT_TRUE(IsFreed());
}

TEST_F(HandleTableTest, ObjectsWithNoLeaseExpireOneByOne) {
  const std::string used = Add(graph);
  const std::string unused = Add(graph);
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
  const std::string handle = Add(graph, lease);
  table.Release(handle);
  table.Release(handle);
  EXPECT_TRUE(IsFreed());
  EXPECT_TRUE(IsLive(lease));
}

TEST_F(HandleTableTest, RevokingSparesOtherLeases) {
  const std::string revoked = Add(Lease{seconds(10)});
  const std::string lost = Add(graph, revoked);
  const std::string kept = Add(graph, Add(Lease{seconds(10)}));
  table.Release(revoked);
  EXPECT_FALSE(IsLive(lost));
  EXPECT_TRUE(IsLive(kept));
}

TEST_F(HandleTableTest, WrongKindAndMissingHandleAreNotMistakenForDeadOnes) {
  EXPECT_EQ(ReasonOf(table.Find<ParametersRef>(Add(graph)).status()), Reason::kWrongHandleKind);
  EXPECT_EQ(ReasonOf(table.Find<ParametersRef>("").status()), Reason::kInvalidRequest);
}

TEST_F(HandleTableTest, FullTableRefusesUntilSomethingIsReleased) {
  std::set<std::string> handles;
  for (int i = 0; i < 50; ++i) handles.insert(Add(graph));
  EXPECT_EQ(handles.size(), 50);
  EXPECT_EQ(ReasonOf(table.NewHandle(graph).status()), Reason::kLimitExceeded);
  table.Release(*handles.begin());
  EXPECT_FALSE(handles.contains(Add(graph)));
}

}  // namespace
}  // namespace gradwire::server

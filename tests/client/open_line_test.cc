// Calls in a loop, which share one stream.
#include "absl/time/clock.h"
#include "tests/client/fixture.h"

namespace gradwire::client {
namespace {

class OpenLineTest : public Fixture {
 protected:
  // Until a call goes without a new stream.
  void RunALoop() {
    for (int before = -1; before != proxy_.counts().calls;) {
      before = proxy_.counts().calls;
      ASSERT_OK(params_.Describe().status());
    }
  }

  const GradientSet total_ = params_.CreateAccumulator().value();
};

TEST_F(OpenLineTest, AFailureIsThatCallsAloneAndHasItsReason) {
  RunALoop();
  EXPECT_EQ(ReasonOf(graph_.Gradient(params_, {{"x", Vector({1, 2, 3})}})),
            ErrorReason::kInvalidGraph);
  EXPECT_THAT(Fetch(GradientAt({3, 4})), ElementsAre(3, 4));
}

TEST_F(OpenLineTest, ALostReplyIsAskedForAgainAndAddsOnce) {
  RunALoop();
  proxy_.DropReplies(40);
  for (int i = 0; i < 100; ++i) GradientAt({1, 2}, {.into = total_});
  proxy_.DropReplies(0);
  EXPECT_GE(proxy_.counts().breaks, 2);
  EXPECT_THAT(Fetch(total_), ElementsAre(100, 200));
}

TEST_F(OpenLineTest, AnIdleStreamIsClosed) {
  const ServerProcess strict({"--listen=127.0.0.1:0", "--max-calls=1"});
  const Client looper = Client::Connect(strict.address()).value();
  const Client other = Client::Connect(strict.address()).value();
  while (other.ListNames().ok()) {
    for (int i = 0; i < 20; ++i) looper.CreateGraph("y = 1").IgnoreError();
  }
  while (!other.ListNames().ok()) absl::SleepFor(absl::Milliseconds(20));
  ASSERT_OK(other.CreateGraph("y = 1").status());
}

TEST_F(OpenLineTest, ItMakesRoomForTheClientsOwnOtherCalls) {
  const ServerProcess strict({"--listen=127.0.0.1:0", "--max-calls=1"});
  const Client looper = Client::Connect(strict.address()).value();
  const Tensor large(Dtype::kUint8, {8 << 20}, std::string(8 << 20, 1));
  for (int round = 0; round < 3; ++round) {
    for (int i = 0; i < 20; ++i) ASSERT_OK(looper.CreateGraph("y = 1").status());
    ASSERT_OK(looper.CreateParameters({{"x", large}}).status());
  }
}

TEST_F(OpenLineTest, ATenantAtItsLimitCanReleaseInALoop) {
  const ServerProcess strict({"--listen=127.0.0.1:0", "--max-calls=1"});
  const Client looper = Client::Connect(strict.address()).value();
  std::vector<Graph> graphs;
  while (graphs.size() < 30) graphs.push_back(looper.CreateGraph("y = 1").value());
  Pipeline hog = looper.Stream();
  ASSERT_OK(hog.Evaluate(graphs.front(), {}).Get().status());
  for (Graph& graph : graphs) ASSERT_OK(graph.Release());
}

}  // namespace
}  // namespace gradwire::client

#include "gradwire/group.h"

#include <unistd.h>

#include <array>

#include "absl/strings/str_cat.h"
#include "tests/client/fixture.h"

namespace gradwire::client {
namespace {

class GroupTest : public ::testing::Test {
 protected:
  // Ports below those that the system gives to connections.
  static std::string AddressOf(int rank) {
    return absl::StrCat("127.0.0.1:", 10'000 + getpid() % 1000 * 2 + rank);
  }

  Group StartAndConnect() {
    for (const int rank : {0, 1}) Start(rank);
    return Group::Connect({AddressOf(0), AddressOf(1)},
                          {.shares = {3, 1}, .connect = {.retry_timeout = absl::Seconds(1)}})
        .value();
  }

  void Start(int rank) {
    servers_[rank].emplace(std::vector{absl::StrCat("--peers=", AddressOf(0), ",", AddressOf(1)),
                                       absl::StrCat("--rank=", rank)});
  }

  // The gradient is the mean of `x`.
  absl::StatusOr<double> Accumulate(const std::vector<float>& x) {
    return group_.Accumulate(graph_, params_, {{"x", Vector(x)}}, total_);
  }

  void StepAndExpect(float w) {
    ASSERT_OK(group_.Step(optimizer_, total_, {.average = true, .clear = true}).status());
    for (const int rank : {0, 1}) EXPECT_THAT(Fetch(params_.on(rank)), ElementsAre(w));
  }

  std::array<std::optional<ServerProcess>, 2> servers_;
  Group group_ = StartAndConnect();
  const Replicas<Parameters> params_ = group_.CreateParameters({{"w", Vector({1})}}).value();
  const Replicas<Graph> graph_ = group_.CreateGraph("loss = mean(w * x)").value();
  const Replicas<GradientSet> total_ = group_.CreateAccumulator(params_).value();
  const Replicas<Optimizer> optimizer_ =
      group_.CreateOptimizer(params_, "sgd", {{"lr", 1}, {"momentum", 0.5}}).value();
};

TEST_F(GroupTest, UnequalShardsGiveTheWholeBatchsMeanOnEveryRank) {
  EXPECT_EQ(Accumulate({1, 2, 3, 10}).value(), 4);
  EXPECT_EQ(total_.on(1).Describe().value().weight, 1);
  ASSERT_OK(group_.AllReduce(total_));
  EXPECT_THAT(Fetch(total_.on(1)), ElementsAre(16));
  EXPECT_EQ(Accumulate({9}).value(), 9);
  StepAndExpect(1 - 5);
}

TEST_F(GroupTest, RepairRestoresAKilledRankWithItsMomentum) {
  ASSERT_OK(Accumulate({4, 4, 4, 4}).status());
  StepAndExpect(-3);
  servers_[0].reset();
  EXPECT_THAT(MessageOf(Accumulate({4, 4, 4, 4})), HasSubstr("on rank 0"));
  EXPECT_TRUE(absl::IsUnavailable(group_.Repair()));
  Start(0);
  EXPECT_EQ(ReasonOf(Accumulate({4, 4, 4, 4})), ErrorReason::kRanksDiverged);
  ASSERT_OK(group_.Repair());
  ASSERT_OK(Accumulate({4, 4, 4, 4}).status());
  StepAndExpect(-3 - 6);
}

TEST_F(GroupTest, AStepThatOneRankTookCountsAndLosingItIsReported) {
  ASSERT_OK(Accumulate({4, 4, 4, 4}).status());
  ASSERT_OK(group_.AllReduce(total_));
  servers_[1].reset();
  EXPECT_EQ(group_.Step(optimizer_, total_).value().version, 1);
  EXPECT_EQ(ReasonOf(Accumulate({4, 4, 4, 4})), ErrorReason::kRanksDiverged);
  servers_[0].reset();
  for (const int rank : {0, 1}) Start(rank);
  absl::Status status = group_.Repair();
  while (absl::IsUnavailable(status)) status = group_.Repair();
  EXPECT_TRUE(absl::IsDataLoss(status)) << status;
}

TEST_F(GroupTest, AStepOnOneRankIsFoundAndRepaired) {
  ASSERT_OK(optimizer_.on(1).Step(params_.on(1).Unflatten(Vector({2})).value()).status());
  ASSERT_OK(Accumulate({4, 4, 4, 4}).status());
  EXPECT_EQ(ReasonOf(group_.Step(optimizer_, total_)), ErrorReason::kRanksDiverged);
  ASSERT_OK(group_.Repair());
  ASSERT_OK(Accumulate({4, 4, 4, 4}).status());
  StepAndExpect(-1 - 5);
}

TEST_F(GroupTest, MistakesAreNamed) {
  EXPECT_THAT(MessageOf(Group::Connect({AddressOf(1), AddressOf(0)})), HasSubstr("is rank 1 of 2"));
  EXPECT_THAT(MessageOf(Group::Connect({AddressOf(0)}, {.shares = {0}})), HasSubstr("`shares`"));
  const NamedTensors ragged = {{"x", Vector({1, 2})}, {"y", Vector({1})}};
  EXPECT_THAT(MessageOf(group_.Accumulate(graph_, params_, ragged, total_)),
              HasSubstr("'y' needs"));
  EXPECT_EQ(ReasonOf(AllReduce(total_.on(0), {.timeout = absl::Milliseconds(50)})),
            ErrorReason::kPeerFailed);
}

}  // namespace
}  // namespace gradwire::client

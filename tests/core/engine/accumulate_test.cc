#include <cmath>

#include "tests/core/engine/fixture.h"

namespace gradwire {
namespace {

class AccumulateTest : public EngineTest {
 protected:
  absl::Status Accumulate(const std::string& text, const HostTensor& x, Weight weight) {
    Call call = Backward(text, {parameters_}, {{"x", x}});
    call.backward->targets[0].into = total_;
    call.backward->targets[0].weight = weight;
    return Execute(call).status();
  }

  Contributions contributions() const { return total_->Snapshot()->contributions; }

  const ParametersRef parameters_ = Parameters({{"w", Vector({1})}, {"b", Vector({1})}});
  const GradientsRef total_ = Must(NewAccumulator(parameters_));
};
INSTANTIATE_ON_EACH_DEVICE(AccumulateTest);

constexpr const char* kMean = "n = x.size\nloss = mean(w * x)";

TEST_P(AccumulateTest, UnequalBatchesGiveTheFullBatchGradient) {
  ASSERT_TRUE(Accumulate(kMean, Vector({2}), 1.0).ok());
  ASSERT_TRUE(Accumulate(kMean, Vector({4, 6, 8}), 3.0).ok());
  EXPECT_EQ(contributions().weight, 4);
  EXPECT_EQ(contributions().count, 2);
  const Contents mean = Read(Average(total_));
  ASSERT_EQ(mean.size(), 1);
  EXPECT_NEAR(mean.at("w")[0], 5, 1e-6);
}

TEST_P(AccumulateTest, WeightMayComeFromTheGraph) {
  ASSERT_TRUE(Accumulate("n = sum(x > 0)\nloss = sum(w * x)", Vector({4, -1, 2}), "n").ok());
  EXPECT_EQ(Read(total_), (Contents{{"w", {10}}}));
  EXPECT_EQ(contributions().weight, 2);
}

TEST_P(AccumulateTest, ZeroWeightAddsNothingEvenWhereTheGradientIsNan) {
  ASSERT_TRUE(Accumulate(kMean, Vector({2}), 1.0).ok());
  ASSERT_TRUE(Accumulate(kMean, Vector({NAN}), 0.0).ok());
  ASSERT_TRUE(Accumulate(kMean, Vector({}), "n").ok());
  EXPECT_EQ(Read(total_), (Contents{{"w", {2}}}));
  EXPECT_EQ(contributions().weight, 1);
  EXPECT_EQ(contributions().count, 1);
}

TEST_P(AccumulateTest, EntryThatOneCallMissesIsKept) {
  ASSERT_TRUE(Accumulate("loss = sum(w * x)", Vector({2}), {}).ok());
  ASSERT_TRUE(Accumulate("loss = sum(b * x)", Vector({3}), {}).ok());
  EXPECT_EQ(Read(total_), (Contents{{"w", {2}}, {"b", {3}}}));
}

TEST_P(AccumulateTest, BadWeightsAreRefusedAndAddNothing) {
  for (const Weight weight : {Weight(-1.0), Weight(NAN), Weight(INFINITY), Weight("loss")}) {
    EXPECT_TRUE(FailedWith(Accumulate(kMean, Vector({-2}), weight), Reason::kInvalidRequest,
                           "must be finite and at least 0"));
  }
  EXPECT_TRUE(FailedWith(Accumulate("y = x\nloss = sum(w)", Vector({1, 2}), "y"),
                         Reason::kInvalidRequest, "must have one element"));
  EXPECT_EQ(contributions().count, 0);
}

TEST_P(AccumulateTest, BadIndexLeavesTheAccumulatorAsItWas) {
  const std::string text = "loss = sum(w[x])";
  ASSERT_TRUE(Accumulate(text, Vector({0, 0}, DType::kInt64), {}).ok());
  EXPECT_TRUE(FailedWith(Accumulate(text, Vector({0, 7}, DType::kInt64), {}),
                         Reason::kIndexOutOfRange, "7"));
  EXPECT_EQ(Read(total_), (Contents{{"w", {2}}}));
  EXPECT_EQ(contributions().count, 1);
}

TEST_P(AccumulateTest, NothingChangesWithoutACommit) {
  Call call = Backward("loss = sum(w * x)", {parameters_}, {{"x", Vector({2})}});
  call.backward->targets[0].into = total_;
  {
    Transaction abandoned;
    Must(Compute(engine(), call, abandoned));
  }
  EXPECT_EQ(Read(total_), Contents());
  Must(Execute(call));
  EXPECT_EQ(Read(total_), (Contents{{"w", {2}}}));
}

TEST_P(AccumulateTest, AccumulatorRecordsTheVersionsThatItMixes) {
  const auto optimizer = NewOptimizer(parameters_, Sgd(0.001));
  Must(Step(optimizer, Gradient("loss = sum(w)", parameters_)));
  ASSERT_TRUE(Accumulate(kMean, Vector({2}), 1.0).ok());
  Must(Step(optimizer, total_));
  ASSERT_TRUE(Accumulate(kMean, Vector({2}), 1.0).ok());
  EXPECT_EQ(contributions().oldest_version, 1);
  EXPECT_EQ(contributions().newest_version, 2);
}

TEST_P(AccumulateTest, AccumulatorOfOtherParametersOrOfTwoTargetsIsRefused) {
  Call call = Backward("loss = sum(w)", {Parameters({{"w", Vector({1})}})});
  call.backward->targets[0].into = total_;
  EXPECT_TRUE(FailedWith(Execute(call).status(), Reason::kParametersMismatch, "it has 'b'"));
  call.bindings = {{.parameters = parameters_}};
  call.backward->targets.assign(2, {.parameters = parameters_, .into = total_});
  EXPECT_TRUE(FailedWith(Execute(call).status(), Reason::kInvalidRequest, "share an accumulator"));
}

}  // namespace
}  // namespace gradwire

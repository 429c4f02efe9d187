#include "tests/core/engine/fixture.h"

namespace gradwire {
namespace {

class AlgebraTest : public EngineTest {
 protected:
  // Equal values, which must not make the parameters one.
  const NamedTensors tensors_ = {{"a", Vector({1})}, {"b", Vector({1})}, {"c", Vector({1})}};
  const ParametersRef parameters_ = Parameters(tensors_);
  const GradientsRef only_a_ = Gradient("loss = sum(a)", parameters_);
  const GradientsRef both_ = Gradient("loss = sum(b + 1.5 * a)", parameters_, {}, 2.0);
};
INSTANTIATE_ON_EACH_DEVICE(AlgebraTest);

TEST_P(AlgebraTest, PlainSumAddsEntriesAndWeights) {
  const Combined sum = Must(Add({{only_a_}, {both_}}));
  EXPECT_EQ(Read(sum.gradients), (Contents{{"a", {4}}, {"b", {2}}}));
  EXPECT_EQ(sum.contributions.weight, 3);
  EXPECT_EQ(sum.contributions.count, 2);
  EXPECT_EQ(Read(only_a_), (Contents{{"a", {1}}}));
}

TEST_P(AlgebraTest, ScalingKeepsTheWeightAndAMeanHasWeightOne) {
  const Combined scaled = Must(Add({{both_, -3}}));
  EXPECT_EQ(scaled.contributions.weight, 2);
  const Combined mean = Must(Average(scaled.gradients));
  EXPECT_EQ(Read(mean.gradients), (Contents{{"a", {-4.5}}, {"b", {-3}}}));
  EXPECT_EQ(mean.contributions.weight, 1);
}

TEST_P(AlgebraTest, DifferenceHasNoWeightUnlessGivenOne) {
  const Combined difference = Must(Add({{only_a_}, {both_, -1}}));
  EXPECT_EQ(Read(difference.gradients), (Contents{{"a", {-2}}, {"b", {-2}}}));
  EXPECT_TRUE(FailedWith(Average(difference.gradients).status(), Reason::kNoWeight, "no weight"));
  const Combined weighted = Must(Add({{only_a_}, {both_, -1}}, {.weight = 4}));
  EXPECT_EQ(Read(Must(Average(weighted.gradients)).gradients).at("a"), Numbers{-0.5});
}

TEST_P(AlgebraTest, EqualEntriesChangeOnceEachInPlace) {
  const GradientsRef twins = Gradient("loss = sum((a + b) * 3)", parameters_);
  Must(Add({{twins, 2}}, {.into = twins}));
  Must(Add({{twins}, {twins}}, {.into = twins}));
  EXPECT_EQ(Read(twins), (Contents{{"a", {12}}, {"b", {12}}}));
}

TEST_P(AlgebraTest, ResultIsIndependentOfTheOperandsThatItSharesBuffersWith) {
  const GradientsRef copy = Must(Add({{both_}})).gradients;
  Must(Add({{both_, 10}}, {.into = both_}));
  EXPECT_EQ(Read(copy), (Contents{{"a", {3}}, {"b", {2}}}));
}

TEST_P(AlgebraTest, Float64KeepsItsPrecision) {
  const auto precise = Parameters({{"a", Vector({1}, DType::kFloat64)}});
  EXPECT_EQ(Read(Must(Add({{Gradient("loss = sum(a)", precise), 0.1}})).gradients),
            (Contents{{"a", {0.1}}}));
}

TEST_P(AlgebraTest, SetsOfLookAlikeParametersDoNotAdd) {
  const GradientsRef other = Gradient("loss = sum(a)", Parameters(tensors_));
  EXPECT_TRUE(
      FailedWith(Add({{only_a_}, {other}}).status(), Reason::kParametersMismatch, "identity"));
}

TEST_P(AlgebraTest, MeaninglessRequestsAreRefused) {
  EXPECT_TRUE(FailedWith(Add({}).status(), Reason::kInvalidRequest, "at least one term"));
  EXPECT_TRUE(
      FailedWith(Add({{only_a_}}, {.into = both_}).status(), Reason::kInvalidRequest, "operands"));
  EXPECT_TRUE(
      FailedWith(Average(NewAccumulator(*parameters_)).status(), Reason::kEmptyGradients, "empty"));
}

}  // namespace
}  // namespace gradwire

// Gradient sets, parameter sets and optimizers.
#include <cmath>
#include <limits>
#include <thread>

#include "tests/client/fixture.h"

namespace gradwire::client {
namespace {

using ::testing::Pair;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

using AlgebraTest = Fixture;

TEST_F(AlgebraTest, OperatorsChainOnSetsAndNumbers) {
  const GradientSet a = GradientAt({1, 2});
  const GradientSet b = GradientAt({10, 20});
  EXPECT_THAT(Fetch(0.5 * (a + b)), ElementsAre(5.5, 11));
  EXPECT_THAT(Fetch(-(a - b) / 3), ElementsAre(3, 6));
  EXPECT_THAT(Fetch(a * b + 1), ElementsAre(11, 41));
  EXPECT_EQ((a + b).value().Describe().value().weight, 2);

  const absl::StatusOr<GradientSet> decayed = a + params_;
  EXPECT_THAT(Fetch(decayed), ElementsAre(2, 4));
  const absl::StatusOr<Parameters> doubled = 2 * params_;
  EXPECT_THAT(Fetch(doubled), ElementsAre(2, 4));
}

TEST_F(AlgebraTest, ATermOfParametersKeepsTheirIdentity) {
  const Parameters target = params_.Clone().value();
  EXPECT_THAT(Fetch(GradientAt({1, 1}) + 10 * params_), ElementsAre(11, 21));
  EXPECT_THAT(Fetch(0.5 * params_ + 2 * params_), ElementsAre(2.5, 5));
  EXPECT_EQ(ReasonOf(target += 2 * params_), ErrorReason::kParametersMismatch);
}

TEST_F(AlgebraTest, CompoundOperatorsOverwrite) {
  const GradientSet a = GradientAt({1, 2});
  ASSERT_OK(a += 0.5 * GradientAt({10, 20}));
  ASSERT_OK(a *= 4);
  ASSERT_OK(a /= 2);
  ASSERT_OK(params_ -= a);
  EXPECT_THAT(Fetch(a), ElementsAre(12, 24));
  EXPECT_THAT(Fetch(params_), ElementsAre(-11, -22));
  EXPECT_EQ(params_.Describe().value().version, 1);
}

TEST_F(AlgebraTest, AFailurePassesThroughLaterOperators) {
  const GradientSet a = GradientAt({1, 2});
  const GradientSet foreign = params_.Clone().value().Unflatten(Vector({1, 2, 3})).value();
  EXPECT_EQ(ReasonOf(2 * (a + foreign) - a), ErrorReason::kParametersMismatch);
  EXPECT_EQ(ReasonOf(a += a + foreign), ErrorReason::kParametersMismatch);
  EXPECT_THAT(Fetch(a), ElementsAre(1, 2));
}

TEST_F(AlgebraTest, CombineTakesNumbersConstantsAndAWeight) {
  const Expression expression{"g + k * p if decays else g",
                              {{"g", GradientAt({1, 1})}, {"p", params_}, {"k", 10}},
                              {{"decays", true}}};
  const GradientSet result = client_.Combine(expression, {.weight = 7}).value();
  EXPECT_THAT(Fetch(result), ElementsAre(11, 21));
  EXPECT_EQ(result.Describe().value().weight, 7);
}

TEST_F(AlgebraTest, ATargetNetworkFollowsByName) {
  const Parameters target = params_.Clone().value();
  ASSERT_OK(params_ *= 3);
  const Expression blend{"0.5 * (target + online)", {{"target", target}, {"online", params_}}};
  EXPECT_EQ(ReasonOf(client_.Combine<Parameters>(blend, {.into = target})),
            ErrorReason::kParametersMismatch);
  EXPECT_THAT(MessageOf(client_.Combine(blend, {.into = target, .match = Match::kName})),
              HasSubstr("Combine<Parameters>"));
  client_.Combine<Parameters>(blend, {.into = target, .match = Match::kName, .names = {"w"}})
      .value();
  EXPECT_THAT(Fetch(target), ElementsAre(2, 4));
  EXPECT_THAT(Fetch(target, "s"), ElementsAre(1));
}

TEST_F(AlgebraTest, JoinChoosesTheParameters) {
  const Parameters other =
      client_.CreateParameters({{"w", Vector({0, 0})}, {"v", Vector({0})}}).value();
  const Expression sum{"a + b",
                       {{"a", GradientAt({1, 2})}, {"b", other.Unflatten(Vector({10, 20, 30}))}}};
  const auto joined = [&](Join join) {
    return client_.Combine(sum, {.match = Match::kName, .join = join}).value().Fetch().value();
  };
  EXPECT_THAT(Values(joined(Join::kUnion).at("v")), ElementsAre(30));
  EXPECT_THAT(Values(joined(Join::kIntersection).at("w")), ElementsAre(11, 22));
  EXPECT_FALSE(joined(Join::kIntersection).contains("v"));
}

TEST_F(AlgebraTest, NumbersOfSets) {
  const GradientSet a = GradientAt({3, 4});
  const GradientSet b = GradientAt({4, 3});
  EXPECT_FLOAT_EQ(a.Norm().value(), 5);
  EXPECT_FLOAT_EQ(params_.Norm({"s"}).value(), 1);
  EXPECT_FLOAT_EQ(a.Dot(b).value(), 24);
  EXPECT_FLOAT_EQ(a.Cosine(b).value(), 0.96);
  EXPECT_EQ(GradientAt({kInfinity, 1}).CountNonFinite().value(), 1);

  const Tensor gram = client_.Measure(Gram({a, b})).value().outputs.at("result");
  EXPECT_THAT(gram.shape(), ElementsAre(2, 2));
  EXPECT_THAT(Values<double>(gram), ElementsAre(25, 24, 24, 25));
}

TEST_F(AlgebraTest, StatisticsOfEachParameter) {
  const Parameters set =
      client_
          .CreateParameters(
              {{"w", Vector({-3, 4})}, {"bad", Vector({kInfinity})}, {"e", Vector({})}})
          .value();
  const auto statistics = set.GetStatistics().value();
  const Statistics& w = statistics.at("w");
  EXPECT_THAT((std::vector<float>{static_cast<float>(w.norm), static_cast<float>(w.std)}),
              ElementsAre(FloatEq(5), FloatEq(3.5)));
  EXPECT_THAT((std::vector{w.mean, w.min, w.max}), ElementsAre(0.5, -3, 4));
  EXPECT_EQ(w.non_finite_count, 0);
  EXPECT_EQ(statistics.at("bad").non_finite_count, 1);
  EXPECT_TRUE(std::isnan(statistics.at("e").max));
}

TEST_F(AlgebraTest, ReadyMadeCombiners) {
  const std::vector<GradientSet> sets = {GradientAt({1, 0}), GradientAt({-1, 1}),
                                         GradientAt({3, 8}), GradientAt({100, 2})};
  const auto result = [&](const Expression& expression) {
    return Fetch(client_.Combine(expression));
  };
  EXPECT_THAT(result(Clip(sets[2], 4, 6)), ElementsAre(4, 6));
  EXPECT_THAT(result(ClipNorm(GradientAt({3e20, 4e20}), 1)),
              ElementsAre(FloatEq(0.6), FloatEq(0.8)));
  EXPECT_THAT(result(WeightedMean({sets[0], sets[1]})), ElementsAre(0, 0.5));
  EXPECT_THAT(result(WeightedMean({sets[0], sets[1]}, {1, 3})), ElementsAre(-0.5, 0.75));
  EXPECT_THAT(result(PcGrad({sets[0], sets[1]})), ElementsAre(FloatEq(0.5), FloatEq(1.5)));
  EXPECT_THAT(result(Median({sets[0], sets[1], sets[2]})), ElementsAre(1, 1));
  EXPECT_THAT(result(TrimmedMean(sets)), ElementsAre(2, 1.5));
}

TEST_F(AlgebraTest, ACombinersWrongArgumentFailsTheCall) {
  const GradientSet g = GradientAt({1, 2});
  EXPECT_THAT(MessageOf(client_.Combine(Clip(g, 1, -1))), HasSubstr("between the bounds"));
  EXPECT_THAT(MessageOf(client_.Combine(ClipNorm(g, -1))), HasSubstr("at least 0"));
  EXPECT_THAT(MessageOf(client_.Combine(WeightedMean({g, g}, {0, 0}))), HasSubstr("not all 0"));
  EXPECT_THAT(MessageOf(client_.Combine(WeightedMean({g, g}, {1}))), HasSubstr("each of 2 sets"));
  EXPECT_THAT(MessageOf(client_.Combine(Median({}))), HasSubstr("at least one set"));
}

TEST_F(AlgebraTest, FreezingMakesAnEntryAbsent) {
  ASSERT_OK(params_.Unfreeze({"s"}));
  ASSERT_OK(params_.Freeze({"w"}));
  const GradientMap gradients = GradientAt({1, 1}).Fetch().value();
  EXPECT_FALSE(gradients.at("w").has_value());
  EXPECT_THAT(Values(gradients.at("s")), ElementsAre(3));
  EXPECT_FALSE(params_.Describe().value().tensors.at(0).trainable);
}

TEST_F(AlgebraTest, FlatVectorsGoBothWays) {
  EXPECT_THAT(Values(GradientAt({3, 4}).Flatten().value()), ElementsAre(3, 4, 0));
  EXPECT_THAT(Fetch(params_.Unflatten(Vector({5, 6}), {"w"})), ElementsAre(5, 6));
  ASSERT_OK(params_.Assign(Vector({7, 8, 9})));
  EXPECT_THAT(Values(params_.Flatten().value()), ElementsAre(7, 8, 9));
}

TEST_F(AlgebraTest, UploadedRowsStaySparse) {
  const Parameters model = client_.InitializeParameters("t = zeros((9, 2))\nb = zeros(1)").value();
  const SparseRows rows{Tensor::Of<int32_t>({3}, {7, 2, 7}),
                        Tensor::Of<float>({3, 2}, {1, 2, 3, 4, 5, 6})};
  const GradientSet set = model.CreateGradients({{"t", rows}}, {.weight = 2}).value();
  EXPECT_TRUE(std::holds_alternative<std::monostate>(set.FetchSparse().value().at("b")));
  ASSERT_OK(set.Add({{"b", Vector({1})}}));

  const GradientEntries entries = set.FetchSparse().value();
  const auto& table = std::get<SparseRows>(entries.at("t"));
  EXPECT_THAT(Values<int64_t>(table.rows), ElementsAre(2, 7));
  EXPECT_THAT(table.values.shape(), ElementsAre(2, 2));
  EXPECT_THAT(Values(table.values), ElementsAre(6, 8, 12, 16));
  EXPECT_THAT(Values(std::get<Tensor>(entries.at("b"))), ElementsAre(1));
  EXPECT_EQ(Fetch(set, "t").size(), 18);
  EXPECT_EQ(set.Describe().value().weight, 3);
}

TEST_F(AlgebraTest, AnAccumulatorRefusesAStaleGradient) {
  const GradientSet total = params_.CreateAccumulator({.max_staleness = 1}).value();
  ASSERT_OK(params_ += 1);
  ASSERT_OK(params_ += 1);
  const GradientEntries entries = {{"w", Vector({1, 1})}};
  EXPECT_EQ(ReasonOf(total.Add(entries, {.version = 0})), ErrorReason::kStaleGradient);
  ASSERT_OK(total.Add(entries, {.version = 1}));
  ASSERT_OK(total.Add(entries, {.version = 2}));
  const Contributions contributions = total.Describe().value();
  EXPECT_EQ(contributions.count, 2);
  EXPECT_EQ(contributions.oldest_version, 1);
  EXPECT_EQ(contributions.newest_version, 2);
}

class OptimizerTest : public Fixture {
 protected:
  const GradientSet total_ = params_.CreateAccumulator().value();
  const Optimizer sgd_ = params_.CreateOptimizer("sgd", {{"lr", 0.5}}).value();
};

TEST_F(OptimizerTest, AveragesWeightedMicroBatches) {
  EXPECT_EQ(ReasonOf(sgd_.Step(total_)), ErrorReason::kEmptyGradients);
  GradientAt({8, 0}, {.into = total_});
  GradientAt({0, 4}, {.into = total_, .weight = 3});
  EXPECT_THAT(Fetch(total_.Mean()), ElementsAre(2, 3));

  const StepResult step = sgd_.Step(total_, {.average = true, .clear = true}).value();
  EXPECT_EQ(step.version, 1);
  EXPECT_EQ(step.contributions.weight, 4);
  EXPECT_EQ(total_.Describe().value().count, 0);
  EXPECT_THAT(Fetch(params_), ElementsAre(0, 0.5));
}

TEST_F(OptimizerTest, GroupsAndStepsOverrideSettings) {
  ASSERT_OK(params_.Unfreeze());
  const GradientSet ones = params_.Unflatten(Vector({1, 1, 1})).value();
  const Optimizer optimizer =
      params_.CreateOptimizer("sgd", {{"lr", 1}}, {.groups = {{{"s"}, {{"lr", 10}}}}}).value();
  optimizer.Step(ones).value();
  EXPECT_THAT(Values(params_.Flatten().value()), ElementsAre(0, 1, -9));
  optimizer.Step(ones, {.settings = {{"lr", 2}}, .group_settings = {{0, {{"lr", 3}}}}}).value();
  EXPECT_THAT(Values(params_.Flatten().value()), ElementsAre(-2, -1, -12));
  EXPECT_THAT(MessageOf(params_.CreateOptimizer("adam", {{"rate", 1}})), HasSubstr("rate"));
}

TEST_F(OptimizerTest, ACustomRulesStateMovesToAnotherOptimizer) {
  const CustomRule rule{"m = m + g\np = p - lr * m", {"m"}};
  const Optimizer first = params_.CreateOptimizer(rule, {{"lr", 1}}).value();
  const GradientSet g = GradientAt({1, 2});
  first.Step(g).value();
  const Parameters state = first.State().value();
  EXPECT_THAT(Fetch(state, "w.m"), ElementsAre(1, 2));

  const Optimizer second = params_.CreateOptimizer(rule, {{"lr", 1}}).value();
  ASSERT_OK(second.LoadState(state));
  second.Step(g).value();
  EXPECT_THAT(Fetch(params_), ElementsAre(-2, -4));
}

TEST_F(OptimizerTest, ATransformIsAppliedAndReported) {
  const Transform transform{"n = global_norm(g)\ng / n * size", {{"size", 10}}, {"n"}};
  const StepResult step = sgd_.Step(GradientAt({0, 4}), {.transform = transform}).value();
  EXPECT_THAT(step.outputs, ElementsAre(Pair("n", 4)));
  EXPECT_THAT(Fetch(params_), ElementsAre(1, -3));
}

TEST_F(OptimizerTest, NonFiniteGradientsAreRefusedOrSkipped) {
  const GradientSet bad = GradientAt({kInfinity, 1});
  EXPECT_EQ(ReasonOf(sgd_.Step(bad, {.non_finite = NonFinite::kRefuse})),
            ErrorReason::kNonFiniteGradient);
  EXPECT_TRUE(sgd_.Step(bad, {.non_finite = NonFinite::kSkip}).value().skipped);
  EXPECT_THAT(Fetch(params_), ElementsAre(1, 2));
}

TEST_F(OptimizerTest, AStepWaitsForItsWeight) {
  GradientAt({1, 1}, {.into = total_});
  EXPECT_EQ(ReasonOf(sgd_.Step(total_, {.min_weight = 2, .max_wait = absl::Milliseconds(10)})),
            ErrorReason::kWeightNotReached);
  const std::jthread worker([&] { GradientAt({1, 1}, {.into = total_}); });
  EXPECT_EQ(sgd_.Step(total_, {.min_weight = 2}).value().contributions.weight, 2);
}

}  // namespace
}  // namespace gradwire::client

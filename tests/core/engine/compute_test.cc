#include "core/cpu/cpu_device.h"
#include "core/engine/self_check.h"
#include "tests/core/engine/fixture.h"

namespace gradwire {
namespace {

using ComputeTest = EngineTest;
INSTANTIATE_ON_EACH_DEVICE(ComputeTest);

constexpr Reason kInvalid = Reason::kInvalidRequest;

TEST_P(ComputeTest, SelfContainedCallGivesValueAndGradient) {
  Call call = Backward("loss = sum(w * x)", {}, {{"w", Vector({1, 2})}, {"x", Vector({3, 4})}});
  call.backward->inputs = {{.name = "w"}};
  const CallResult result = Must(Execute(call));
  EXPECT_EQ(ContentsOf(result.outputs.fetched), (Contents{{"loss", {11}}}));
  EXPECT_EQ(ContentsOf(result.input_gradients.fetched), (Contents{{"w", {3, 4}}}));
  EXPECT_FALSE(result.seed.has_value());
}

TEST_P(ComputeTest, FrozenUnreachedUnaskedAndIntegerEntriesAreAbsent) {
  const auto parameters = Parameters({{"w", Vector({1, 2})},
                                      {"frozen", Vector({3, 4})},
                                      {"unreached", Vector({1})},
                                      {"unasked", Vector({1, 1})},
                                      {"count", Vector({1, 1}, DType::kInt32)}},
                                     {"frozen"});
  Call call = Backward("loss = sum(w * frozen * unasked * count)", {parameters});
  call.backward->targets[0].names = {"w", "frozen", "unreached"};
  EXPECT_EQ(Read(Must(Execute(call)).targets[0].gradients), (Contents{{"w", {3, 4}}}));
}

TEST(CacheBudgetTest, HoldsThroughFiveThousandBatchSizes) {
  constexpr int64_t kBudgetBytes = 4 << 20;
  Engine engine(OpenCpuDevice(), kBudgetBytes);
  for (int size = 1; size <= 5000; ++size) {
    Transaction transaction;
    const HostTensor x = Vector(Numbers(size, 1));
    const Call call = {.graph = Must(engine.Parse("y = sum(x * x)", transaction.stats())),
                       .inputs = {{"x", {x.type, x.bytes}}},
                       .outputs = {{"y"}}};
    ASSERT_EQ(ContentsOf(Must(Compute(engine, call, transaction)).outputs.fetched).at("y")[0],
              size);
    ASSERT_LE(engine.cache_usage().size_bytes, kBudgetBytes);
  }
  EXPECT_GT(engine.cache_usage().size_bytes, kBudgetBytes / 4);
  EXPECT_LT(engine.device().memory_usage().reserved_bytes, 1 << 20);
}

TEST_P(ComputeTest, FreezingTakesEffectOnAWarmCall) {
  const auto parameters = Parameters({{"w", Vector({1, 2})}, {"x", Vector({3, 4})}});
  EXPECT_EQ(Read(Gradient("loss = sum(w * x)", parameters)).size(), 2);
  Must(Commit([&](Transaction& change) { return SetTrainable(parameters, {"x"}, false, change); }));
  EXPECT_EQ(Read(Gradient("loss = sum(w * x)", parameters)), (Contents{{"w", {3, 4}}}));
}

TEST_P(ComputeTest, OneBackwardPassServesTwoPrefixedSets) {
  Call call = Backward("loss = sum(actor.w * critic.w)",
                       {Parameters({{"w", Vector({1, 2})}}), Parameters({{"w", Vector({3, 4})}})});
  call.bindings[0].prefix = "actor";
  call.bindings[1].prefix = "critic";
  const CallResult result = Must(Execute(call));
  EXPECT_EQ(Read(result.targets[0].gradients), (Contents{{"w", {3, 4}}}));
  EXPECT_EQ(Read(result.targets[1].gradients), (Contents{{"w", {1, 2}}}));
}

TEST_P(ComputeTest, SetBoundTwiceGetsBothGradientsAndItsOwnPlan) {
  const auto parameters = Parameters({{"w", Vector({1, 2})}});
  const auto gradient_beside = [&](const ParametersRef& other) {
    Call call = Backward("loss = sum(w * other.w)", {parameters});
    call.bindings.push_back({other, "other"});
    return Read(Must(Execute(call)).targets[0].gradients);
  };
  EXPECT_EQ(gradient_beside(Parameters({{"w", Vector({1, 2})}})), (Contents{{"w", {1, 2}}}));
  EXPECT_EQ(gradient_beside(parameters), (Contents{{"w", {2, 4}}}));
}

TEST_P(ComputeTest, InputHidesAParameterOnlyWhenItSaysSo) {
  const auto parameters = Parameters({{"w", Vector({1, 2})}, {"x", Vector({0, 0})}});
  Call call = Backward("loss = sum(w * x)", {parameters}, {{"x", Vector({3, 4})}});
  EXPECT_TRUE(FailedWith(Execute(call).status(), kInvalid, "'x' is bound twice"));
  call.inputs[0].overrides = true;
  EXPECT_EQ(Read(Must(Execute(call)).targets[0].gradients), (Contents{{"w", {3, 4}}}));
}

TEST_P(ComputeTest, NamesBoundTwiceAreRefused) {
  const NamedTensors w = {{"w", Vector({1})}};
  EXPECT_TRUE(FailedWith(Execute(Forward("y = w", {Parameters(w), Parameters(w)})).status(),
                         kInvalid, "two parameter sets"));
  EXPECT_TRUE(
      FailedWith(Execute(Forward("y = w", {}, {w[0], w[0]})).status(), kInvalid, "two inputs"));
  Call call = Forward("y = w", {}, w);
  call.constants["w"] = 1.0;
  EXPECT_TRUE(FailedWith(Execute(call).status(), kInvalid, "as a constant"));
}

TEST_P(ComputeTest, ConstantsChooseThePlan) {
  Call call = Forward("y = x\nif twice:\n  y = x + x", {}, {{"x", Vector({1, 2})}});
  call.constants["twice"] = false;
  EXPECT_EQ(ContentsOf(Must(Execute(call)).outputs.fetched), (Contents{{"y", {1, 2}}}));
  call.constants["twice"] = true;
  EXPECT_EQ(ContentsOf(Must(Execute(call)).outputs.fetched), (Contents{{"y", {2, 4}}}));
}

TEST_P(ComputeTest, DrawnSeedRepeatsTheCall) {
  Call call = Forward("y = uniform((4,))", {});
  const CallResult first = Must(Execute(call));
  EXPECT_NE(ContentsOf(Must(Execute(call)).outputs.fetched), ContentsOf(first.outputs.fetched));
  call.seed = first.seed;
  EXPECT_EQ(ContentsOf(Must(Execute(call)).outputs.fetched), ContentsOf(first.outputs.fetched));
}

TEST_P(ComputeTest, LargerOutputNeedsACotangentOfItsShape) {
  Call call = Backward("y = w * w", {Parameters({{"w", Vector({1, 2})}})});
  EXPECT_TRUE(FailedWith(Execute(call).status(), kInvalid, "give a cotangent"));
  call.backward->cotangent = View(Vector({1, 1, 1}));
  EXPECT_TRUE(FailedWith(Execute(call).status(), kInvalid, "the cotangent has shape (3,)"));
  call.backward->cotangent = View(Vector({10, 100}, DType::kInt64));
  EXPECT_EQ(Read(Must(Execute(call)).targets[0].gradients), (Contents{{"w", {20, 400}}}));
}

TEST_P(ComputeTest, DifferentiatingByWhatHasNoGradientIsRefused) {
  const HostTensor integers = Vector({1, 2}, DType::kInt64);
  Call call =
      Backward("loss = sum(1.5 * n * m)", {Parameters({{"n", integers}})}, {{"m", integers}});
  call.backward->targets[0].names = {"n"};
  EXPECT_TRUE(FailedWith(Execute(call).status(), kInvalid, "'n': it is int64"));
  call.backward->targets.clear();
  EXPECT_TRUE(FailedWith(Execute(call).status(), kInvalid, "nothing to differentiate"));
  call.backward->inputs = {{.name = "m"}};
  EXPECT_TRUE(FailedWith(Execute(call).status(), kInvalid, "'m': it is int64"));
  call.backward->inputs = {{.name = "k"}};
  EXPECT_TRUE(FailedWith(Execute(call).status(), kInvalid, "binds no tensor of that name"));
}

TEST_P(ComputeTest, GradientOfSixteenBitsIsFloat32) {
  Call call = Backward("loss = sum(w * x)", {Parameters({{"w", Vector({1, 2}, DType::kFloat16)}})},
                       {{"x", Vector({1e6, 0.25})}});
  call.backward->targets[0].destination = Destination::kFetch;
  EXPECT_EQ(Must(Execute(call)).targets[0].fetched[0].tensor, Vector({1e6, 0.25}));
}

TEST_P(ComputeTest, ResultsGoWhereTheyAreSent) {
  Call call = Forward("a = x + 1\nb = x + 2\nc = x + 3", {}, {{"x", Vector({0, 10})}});
  call.outputs = {{"a", Destination::kDrop}, {"b", Destination::kKeep}, {"c", Destination::kFetch}};
  CallResult result = Must(Execute(call));
  EXPECT_EQ(ContentsOf(result.outputs.fetched), (Contents{{"c", {3, 13}}}));
  EXPECT_EQ(Read(Must(AdoptFrozen(std::move(result.outputs.kept)))), (Contents{{"b", {2, 12}}}));
}

TEST_P(ComputeTest, UpdateOverwritesAFrozenTensorAndKeepsTheVersion) {
  const auto parameters = Parameters({{"w", Vector({1, 2})}, {"seen", Vector({0, 0})}}, {"seen"});
  Call call = Backward("next = seen + w\nloss = sum(w)", {parameters});
  call.updates = {{parameters, "seen", "next"}};
  Must(Execute(call));
  EXPECT_EQ(Must(Execute(call)).versions, std::vector<int64_t>{0});
  EXPECT_EQ(Read(parameters), (Contents{{"w", {1, 2}}, {"seen", {2, 4}}}));
}

TEST_P(ComputeTest, BadUpdatesAreRefused) {
  const auto parameters = Parameters({{"w", Vector({1, 2})}, {"seen", Vector({0, 0})}}, {"seen"});
  Call call = Forward("next = seen + w\nloss = sum(w)", {parameters});
  call.updates = {{parameters, "w", "next"}};
  EXPECT_TRUE(FailedWith(Execute(call).status(), kInvalid, "'w' is trainable"));
  call.updates = {{parameters, "seen", "loss"}};
  EXPECT_TRUE(
      FailedWith(Execute(call).status(), kInvalid, "of shape (2,) with 'loss' of shape ()"));
  call.updates = {{parameters, "seen", "next"}, {parameters, "seen", "next"}};
  EXPECT_TRUE(FailedWith(Execute(call).status(), kInvalid, "updated twice"));
  call.updates = {{Parameters({{"seen", Vector({0, 0})}}, {"seen"}), "seen", "next"}};
  EXPECT_TRUE(FailedWith(Execute(call).status(), kInvalid, "doesn't bind"));
}

TEST_P(ComputeTest, TooLargeAReplyIsRefusedBeforeAnyLaunch) {
  Call call = Forward("y = ones(1000)", {});
  call.budget = ReplyBudget(4000, {1, 1, 4, 8, 2, 2, 4, 8});
  CallStats stats;
  EXPECT_TRUE(
      FailedWith(Execute(call, &stats).status(), Reason::kReplyTooLarge, "the limit is 4000"));
  EXPECT_EQ(stats.launches, 0);
  call.outputs[0].destination = Destination::kKeep;
  EXPECT_TRUE(Execute(call).ok());
}

TEST_P(ComputeTest, WarmCallCompilesNothingWhateverItsValuesWeightAndSet) {
  const auto stats_of = [&](double value) {
    Call call = Backward("loss = sum(w * x)", {Parameters({{"w", Vector({value, 1})}})},
                         {{"x", Vector({value, 2})}});
    call.backward->targets[0].weight = value;
    CallStats stats;
    Must(Execute(call, &stats));
    return stats;
  };
  stats_of(2);
  const int64_t misses = engine().cache_usage().misses;
  const CallStats warm = stats_of(3);
  EXPECT_EQ(engine().cache_usage().misses, misses);
  EXPECT_EQ(warm.compile_seconds, 0);
  EXPECT_LE(warm.transfers, 2);  // The input with the weight, and the loss.
}

TEST_P(ComputeTest, MistakesInTheGraphHaveTheirOwnReason) {
  CallStats stats;
  EXPECT_TRUE(FailedWith(engine().Parse("y = (", stats).status(), Reason::kInvalidGraph, "line 1"));
  EXPECT_TRUE(
      FailedWith(Execute(Forward("y = missing", {})).status(), Reason::kInvalidGraph, "missing"));
}

TEST_P(ComputeTest, DevicePassesTheSelfCheck) {
  EXPECT_EQ(SelfCheck(engine(), EngineOn("cpu")), absl::OkStatus());
}

}  // namespace
}  // namespace gradwire

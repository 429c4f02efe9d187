// Batches and streams.
#include "tests/client/fixture.h"

namespace gradwire::client {
namespace {

class Steps : public Fixture {
 protected:
  const GradientSet total_ = params_.CreateAccumulator().value();
  const Optimizer sgd_ = params_.CreateOptimizer("sgd", {{"lr", 1}}).value();
  const Bindings x_ = {{"x", Vector({3, 4})}};
};

class PipelineTest : public Steps, public ::testing::WithParamInterface<std::string> {
 protected:
  Pipeline Start() { return GetParam() == "Batch" ? client_.Batch() : client_.Stream(); }
};

TEST_P(PipelineTest, LaterStepsUseEarlierResultsInOneCall) {
  const Graph reader = client_.CreateGraph("z = sum(y)").value();
  const int calls = proxy_.counts().calls;
  Pipeline steps = Start();
  const PendingGradient gradient = steps.Gradient(graph_, params_, x_, {.run = {.keep = {"y"}}});
  const PendingRun run = steps.Evaluate(reader, *gradient.kept, {}, {.outputs = {"z"}});
  const GradientSet twice = steps.Combine({"2 * g", {{"g", gradient.grads.at(0)}}});
  const Pending<Measurement> norm = steps.Measure({"global_norm(g)", {{"g", twice}}});
  steps.Add(twice, {{"w", Vector({1, 1})}});
  const Pending<GradientMap> sum = steps.Fetch(twice);
  const Pending<StepResult> step = steps.Step(sgd_, twice);
  steps.Clear(twice);
  const Pending<TensorMap> values = steps.Fetch(params_, {"w"});
  ASSERT_OK(steps.Wait());

  EXPECT_EQ(proxy_.counts().calls, calls + 1);
  EXPECT_EQ(steps.steps_done(), 9);
  EXPECT_THAT(Values(gradient.Get().value().outputs.at("loss")), ElementsAre(11));
  EXPECT_THAT(Values(run.Get().value().outputs.at("z")), ElementsAre(11));
  EXPECT_FLOAT_EQ(Values<double>(norm.Get().value().outputs.at("result")).at(0), 10);
  EXPECT_THAT(Values(sum.Get().value().at("w")), ElementsAre(7, 9));
  EXPECT_EQ(step.Get().value().version, 1);
  EXPECT_THAT(Values(values.Get().value().at("w")), ElementsAre(-6, -7));
  EXPECT_THAT(Fetch(gradient.grads.at(0)), ElementsAre(3, 4));
  EXPECT_EQ(twice.Describe().value().count, 0);
}

TEST_P(PipelineTest, StopsAtTheFirstFailure) {
  Pipeline steps = Start();
  const PendingGradient before = steps.Gradient(graph_, params_, x_, {.into = total_});
  steps.Gradient(graph_, params_, {}, {.into = total_});
  const Pending<StepResult> after = steps.Step(sgd_, total_);
  EXPECT_EQ(ReasonOf(steps.Wait()), ErrorReason::kInvalidGraph);
  EXPECT_EQ(steps.steps_done(), 1);
  ASSERT_OK(before.Get().status());
  EXPECT_EQ(ReasonOf(after.Get()), ErrorReason::kInvalidGraph);
  steps.Clear(total_);
  EXPECT_FALSE(steps.Wait().ok());
  EXPECT_THAT(Fetch(total_), ElementsAre(3, 4));
  EXPECT_THAT(Fetch(params_), ElementsAre(1, 2));
}

TEST_P(PipelineTest, AMistakeThatTheClientFindsFailsInItsPlace) {
  Pipeline steps = Start();
  steps.Gradient(graph_, params_, x_, {.into = total_});
  steps.Step(sgd_, steps.Combine(ClipNorm(total_, -1)));
  EXPECT_THAT(std::string(steps.Wait().message()), HasSubstr("at least 0"));
  EXPECT_EQ(steps.steps_done(), 1);
}

TEST_P(PipelineTest, GoesOnAfterAResultIsRead) {
  const int64_t handle_count = HandleCount();
  {
    Pipeline steps = Start();
    const PendingGradient first = steps.Gradient(graph_, params_, x_);
    ASSERT_OK(first.Get().status());
    for (int i = 0; i < 40; ++i)
      steps.Step(sgd_, steps.Combine({"g / 4", {{"g", first.grads[0]}}}));
    ASSERT_OK(steps.Wait());
  }
  EXPECT_THAT(Fetch(params_), ElementsAre(-29, -38));
  EXPECT_EQ(HandleCount(), handle_count);
}

TEST_P(PipelineTest, EachStepHappensOnceAndInOrderThoughRepliesAreLost) {
  const int64_t handle_count = HandleCount();
  proxy_.DropReplies(3);
  {
    Pipeline steps = Start();
    std::vector<Pending<TensorMap>> values;
    for (int i = 0; i < 20; ++i) {
      steps.Step(sgd_, steps.Gradient(graph_, params_, x_).grads.at(0));
      values.push_back(steps.Fetch(params_));
    }
    ASSERT_OK(steps.Wait());
    for (int i = 0; i < 20; ++i) {
      EXPECT_THAT(Values(values[i].Get().value().at("w")), ElementsAre(-2 - 3 * i, -2 - 4 * i));
    }
  }
  proxy_.DropReplies(0);
  EXPECT_GE(proxy_.counts().breaks, 1);
  EXPECT_EQ(HandleCount(), handle_count);
}

TEST_P(PipelineTest, AStepKeepsWhatItUsesAlive) {
  Pipeline steps = Start();
  steps.Step(sgd_, GradientAt({1, 1}));
  HandleCount();
  ASSERT_OK(steps.Wait());
  EXPECT_THAT(Fetch(params_), ElementsAre(0, 1));
}

INSTANTIATE_TEST_SUITE_P(Both, PipelineTest, ::testing::Values("Batch", "Stream"),
                         [](const auto& test) { return test.param; });

using BatchTest = Steps;

TEST_F(BatchTest, NeverRunsUnlessItIsWaitedFor) {
  const PendingGradient dropped = client_.Batch().Gradient(graph_, params_, x_, {.into = total_});
  EXPECT_EQ(dropped.Get().status().code(), absl::StatusCode::kCancelled);
  EXPECT_EQ(total_.Describe().value().count, 0);
}

TEST_F(BatchTest, TheCallersOwnIdRepeatsIt) {
  for (int i = 0; i < 2; ++i) {
    Pipeline batch = client_.Batch("mine");
    batch.Step(sgd_, batch.Gradient(graph_, params_, x_).grads.at(0));
    ASSERT_OK(batch.Wait());
  }
  EXPECT_THAT(Fetch(params_), ElementsAre(-2, -2));
}

using StreamTest = Steps;

TEST_F(StreamTest, AWaitEndsWithTheCallTimeout) {
  const Client other =
      Client::Connect(server_.address(), {.call_timeout = absl::Milliseconds(100)}).value();
  Pipeline stream = other.Stream();
  stream.Step(sgd_, total_, {.min_weight = 1});
  EXPECT_EQ(stream.Wait().code(), absl::StatusCode::kDeadlineExceeded);
}

TEST_F(StreamTest, EndsWithoutWaitingForItsSteps) {
  const Pending<StepResult> step = client_.Stream().Step(sgd_, total_, {.min_weight = 1});
  EXPECT_EQ(step.Get().status().code(), absl::StatusCode::kCancelled);
}

TEST_F(StreamTest, FailsOnceTheServerIsGone) {
  const Client other =
      Client::Connect(server_.address(), {.retry_timeout = absl::Milliseconds(100)}).value();
  Pipeline stream = other.Stream();
  stream.Clear(total_);
  ASSERT_OK(stream.Wait());
  server_.Kill();
  stream.Clear(total_);
  EXPECT_EQ(stream.Wait().code(), absl::StatusCode::kUnavailable);
}

}  // namespace
}  // namespace gradwire::client

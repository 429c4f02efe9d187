// Graphs, lifetimes, names and errors.
#include "absl/time/clock.h"
#include "tests/client/fixture.h"

namespace gradwire::client {
namespace {

using ClientTest = Fixture;

TEST_F(ClientTest, GradientHasTheValueTheEntriesAndTheCost) {
  const GradientResult result = graph_.Gradient(params_, {{"x", Vector({3, 4})}}).value();
  const GradientMap grads = result.grads.at(0).Fetch().value();
  EXPECT_THAT(Values(result.outputs.at("loss")), ElementsAre(11));
  EXPECT_THAT(Values(grads.at("w")), ElementsAre(3, 4));
  EXPECT_FALSE(grads.at("s").has_value());
  EXPECT_GE(result.stats.launches, 1);
  EXPECT_EQ(result.stats.device, client_.Info().value().device);
}

TEST_F(ClientTest, OneCallGivesTheGradientByInlineTensors) {
  const GradientResult result =
      client_.Gradient("y = w * w", {{"w", Vector({1, 2})}}, {}, {.cotangent = Vector({1, 10})})
          .value();
  EXPECT_THAT(Values(result.input_grads.at("w")), ElementsAre(2, 40));
}

TEST_F(ClientTest, EachTargetHasItsOwnNamesAndWeight) {
  const Parameters other = client_.InitializeParameters("w = ones(2)\nv = ones(2)").value();
  const GradientOptions options{
      .targets = {{.parameters = other, .names = {"v"}, .weight_output = "n"}, {params_}},
      .run = {.constants = {{"k", 3}}}};
  const GradientResult result = client_
                                    .Gradient("n = sum(w)\nloss = k * sum(w * other.w * other.v)",
                                              {params_, {"other", other}}, {}, options)
                                    .value();
  EXPECT_THAT(Fetch(result.grads.at(0), "v"), ElementsAre(9, 18));
  EXPECT_FALSE(result.grads.at(0).Fetch().value().at("w").has_value());
  EXPECT_THAT(Fetch(result.grads.at(1), "w"), ElementsAre(3, 3));
}

TEST_F(ClientTest, EvaluateKeepsOutputsAndUpdatesFrozenTensors) {
  const RunOptions options{.keep = {"y"}, .updates = {{params_, "s", "twice"}}};
  const Graph graph = client_.CreateGraph("y = w + s\ntwice = 2 * s").value();
  const RunResult result = graph.Evaluate(params_, {}, options).value();
  EXPECT_THAT(Fetch(result.kept.value(), "y"), ElementsAre(2, 3));
  EXPECT_THAT(Fetch(params_, "s"), ElementsAre(2));
}

TEST_F(ClientTest, DroppedHandlesAreReleasedByTheNextCallThatSucceeds) {
  const int64_t handle_count = client_.Info().value().handle_count;
  for (int i = 0; i < 20; ++i) GradientAt({1, 2});
  EXPECT_EQ(client_.Info().value().handle_count, handle_count + 1);
  ASSERT_FALSE(graph_.Evaluate(params_).ok());
  ASSERT_TRUE(params_.Fetch().ok());
  EXPECT_EQ(client_.Info().value().handle_count, handle_count);
}

TEST_F(ClientTest, TheLeaseLastsUntilTheLastHandleIsGone) {
  {
    const Graph graph = Client::Connect(server_.address(), {.lease_ttl = absl::Seconds(2)})
                            .value()
                            .CreateGraph("y = 1")
                            .value();
    absl::SleepFor(absl::Seconds(3));
    EXPECT_TRUE(graph.Evaluate({}).ok());
  }
  EXPECT_EQ(client_.Info().value().lease_count, 1);
}

TEST_F(ClientTest, AFailureHasTheServersCodeAndReason) {
  ASSERT_TRUE(params_.Release().ok());
  const absl::Status status = params_.Fetch().status();
  EXPECT_EQ(status.code(), absl::StatusCode::kNotFound);
  EXPECT_EQ(ReasonOf(status), ErrorReason::kHandleNotFound);
}

TEST_F(ClientTest, NamedObjectsOutliveTheirClient) {
  {
    const Client other = Client::Connect(server_.address()).value();
    const Parameters model = other.CreateParameters({{"w", Vector({1})}}, {.name = "m"}).value();
    other.CreateGraph("loss = sum(3 * w)", {.name = "graph"}).value();
    model.CreateAccumulator({.name = "total"}).value();
    model.CreateOptimizer("sgd", {{"lr", 1}}, {.name = "sgd"}).value();
    model.Clone("first").value();
    other.Combine<Parameters>({"2 * p", {{"p", model}}}, {.name = "twice"}).value();
    model.Fetch().value();
  }
  EXPECT_THAT(client_.ListNames().value(),
              ElementsAre("first", "graph", "m", "sgd", "total", "twice"));
  const Parameters model = client_.Open<Parameters>("m").value();
  const GradientSet total = client_.Open<GradientSet>("total").value();
  client_.Open<Graph>("graph").value().Gradient(model, {}, {.into = total}).value();
  client_.Open<Optimizer>("sgd").value().Step(total).value();
  EXPECT_THAT(Fetch(model), ElementsAre(-2));

  ASSERT_OK(total.Release());
  EXPECT_EQ(ReasonOf(client_.Open<GradientSet>("total")), ErrorReason::kNameNotFound);
  EXPECT_EQ(MessageOf(client_.Open<Graph>("m")), "'m' is a parameter set, not a graph");
}

TEST_F(ClientTest, ExistOkOpensWhatIsThere) {
  const auto create = [&](const std::vector<float>& w, bool exist_ok) {
    return client_.CreateParameters({{"w", Vector(w)}}, {.name = "model", .exist_ok = exist_ok});
  };
  const Parameters model = create({1}, true).value();
  EXPECT_THAT(Fetch(create({5}, true)), ElementsAre(1));
  EXPECT_EQ(ReasonOf(create({5}, false)), ErrorReason::kNameTaken);
  EXPECT_EQ(ReasonOf(create({5, 6}, true)), ErrorReason::kNameTaken);

  const AccumulatorOptions shared{.name = "total", .exist_ok = true};
  EXPECT_EQ(model.CreateAccumulator(shared).value().id(),
            model.CreateAccumulator(shared).value().id());
}

TEST_F(ClientTest, ListsMoreNamesThanFitOnAPage) {
  for (int i = 0; i < 1001; ++i) params_.Clone(std::to_string(i)).value();
  EXPECT_EQ(client_.ListNames().value().size(), 1001);
}

TEST(TensorTest, ElementsComeOutOnlyAsTheirOwnType) {
  EXPECT_EQ(Vector({1}).ToVector<double>().status().message(),
            "the tensor holds float32, not float64");
}

}  // namespace
}  // namespace gradwire::client

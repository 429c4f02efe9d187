// Lost replies, and tensors that are too large for one message.
#include <numeric>
#include <thread>

#include "tests/client/fixture.h"

namespace gradwire::client {
namespace {

using RetryTest = Fixture;

TEST_F(RetryTest, EachCallHappensOnceThoughItsReplyIsLost) {
  const int64_t handle_count = HandleCount();
  proxy_.DropReplies(2);
  const GradientSet total = params_.CreateAccumulator().value();
  const Optimizer sgd = params_.CreateOptimizer("sgd", {{"lr", 1}}).value();
  const Parameters named = params_.Clone("copy").value();
  GradientAt({1, 2}, {.into = total});
  ASSERT_OK(total.Add({{"w", Vector({1, 2})}}));
  ASSERT_OK(total *= 3);
  sgd.Step(total, {.clear = true}).value();
  const Graph doubling = client_.CreateGraph("twice = 2 * s").value();
  doubling.Evaluate(params_, {}, {.updates = {{params_, "s", "twice"}}}).value();
  proxy_.DropReplies(0);

  EXPECT_EQ(proxy_.counts().breaks, 9);
  EXPECT_THAT(Values(params_.Flatten().value()), ElementsAre(-5, -10, 2));
  EXPECT_EQ(HandleCount(), handle_count + 4);
}

TEST_F(RetryTest, ThreadsContributionsAreEachCountedOnce) {
  const GradientSet total = params_.CreateAccumulator().value();
  proxy_.DropReplies(11);
  std::vector<std::jthread> workers(4);
  for (std::jthread& worker : workers) {
    worker = std::jthread([&] {
      for (int i = 0; i < 50; ++i) {
        ASSERT_OK(graph_.Gradient(params_, {{"x", Vector({1, 2})}}, {.into = total}).status());
      }
    });
  }
  workers.clear();
  proxy_.DropReplies(0);
  EXPECT_GE(proxy_.counts().breaks, 18);
  EXPECT_THAT(Fetch(total), ElementsAre(200, 400));
}

TEST_F(RetryTest, ConnectingTakesOneLease) {
  proxy_.DropReplies(2);
  const Client other = Client::Connect(proxy_.address()).value();
  proxy_.DropReplies(0);
  EXPECT_EQ(proxy_.counts().breaks, 1);
  EXPECT_EQ(other.Info().value().lease_count, 2);
}

TEST_F(RetryTest, TheCallersOwnIdRepeatsACall) {
  const GradientOptions options{.run = {.request_id = "mine"}};
  const GradientSet first = GradientAt({1, 2}, options);
  EXPECT_EQ(GradientAt({1, 2}, options).id(), first.id());
  // The repeat's handle is gone, which must not release the set.
  HandleCount();
  EXPECT_THAT(Fetch(first), ElementsAre(1, 2));
  EXPECT_EQ(ReasonOf(graph_.Gradient(params_, {{"x", Vector({3, 4})}}, options)),
            ErrorReason::kRequestIdReused);
}

TEST_F(RetryTest, ARetryAfterARestartIsRefused) {
  const ServerProcess next;
  proxy_.Redirect(next.address());
  proxy_.DropReplies(2);
  EXPECT_EQ(ReasonOf(client_.CreateGraph("y = 1", {.name = "g"})), ErrorReason::kOutcomeUnknown);
  proxy_.DropReplies(0);
  EXPECT_TRUE(client_.ListNames().value().empty());
}

TEST_F(RetryTest, ZeroPatienceNeverRetries) {
  const Client other =
      Client::Connect(proxy_.address(), {.retry_timeout = absl::ZeroDuration()}).value();
  proxy_.DropReplies(2);
  EXPECT_EQ(other.CreateGraph("y = 1").status().code(), absl::StatusCode::kUnavailable);
  proxy_.DropReplies(0);
}

TEST_F(RetryTest, AStoppedServerIsUnavailableAndNamed) {
  const Client other =
      Client::Connect(server_.address(), {.retry_timeout = absl::Milliseconds(100)}).value();
  server_.Kill();
  for (const absl::Status& status :
       {other.Info().status(), Client::Connect(server_.address()).status()}) {
    EXPECT_EQ(status.code(), absl::StatusCode::kUnavailable);
    EXPECT_EQ(ReasonOf(status), ErrorReason::kNone);
    EXPECT_THAT(std::string(status.message()), HasSubstr(server_.address()));
  }
}

class LargeTest : public Fixture {
 protected:
  // Each element differs, so a chunk in the wrong place shows.
  static Tensor Ramp(float start) {
    std::vector<float> values(1'200'001);
    std::iota(values.begin(), values.end(), start);
    return Vector(values);
  }

  static bool Same(const std::optional<Tensor>& a, const Tensor& b) {
    return a && a->dtype() == b.dtype() && a->shape() == b.shape() && a->bytes() == b.bytes();
  }

  void TearDown() override { EXPECT_LE(proxy_.counts().largest_message_bytes, 4 << 20); }

  const Tensor large_ = Ramp(0);
};

TEST_F(LargeTest, ParametersGoUpAndComeBackWhole) {
  const NamedTensors tensors = {{"flags", Tensor::Of<bool>({3}, {true, false, true})},
                                {"empty", Vector({})},
                                {"w", large_},
                                {"last", Tensor::Of<int64_t>({}, {7})}};
  const Parameters set = client_.CreateParameters(tensors, {.frozen = {"w"}}).value();
  const TensorMap fetched = set.Fetch().value();
  for (const auto& [name, tensor] : tensors) EXPECT_TRUE(Same(fetched.at(name), tensor)) << name;
  EXPECT_FALSE(set.Describe().value().tensors.at(2).trainable);
}

TEST_F(LargeTest, BrokenTransfersStartAgain) {
  const int64_t handle_count = HandleCount();
  proxy_.BreakAfter(3 << 20);
  const Parameters set = client_.CreateParameters({{"w", large_}}).value();
  proxy_.BreakAfter(3 << 20);
  EXPECT_TRUE(Same(set.Fetch().value().at("w"), large_));

  proxy_.DropReplies(2);
  const Parameters named = client_.CreateParameters({{"w", large_}}, {.name = "w"}).value();
  proxy_.DropReplies(0);
  EXPECT_EQ(proxy_.counts().breaks, 3);
  EXPECT_EQ(HandleCount(), handle_count + 2);
}

TEST_F(LargeTest, FetchIntoFillsTheCallersMemoryEvenAfterABreak) {
  const Tensor half(Dtype::kBFloat16, {2}, "abcd");
  const Parameters set =
      client_
          .CreateParameters(
              {{"w", large_}, {"empty", Vector({})}, {"skipped", large_}, {"h", half}})
          .value();
  std::vector<float> w(large_.shape()[0]);
  std::string h = "....";
  proxy_.BreakAfter(3 << 20);
  ASSERT_OK(set.FetchInto({{"w", absl::MakeSpan(w)},
                           {"empty", absl::Span<float>()},
                           {"h", {Dtype::kBFloat16, h.data(), h.size()}}}));
  EXPECT_EQ(proxy_.counts().breaks, 1);
  EXPECT_TRUE(Same(Vector(w), large_));
  EXPECT_EQ(h, "abcd");
  ASSERT_OK(set.FetchInto({}));
}

TEST_F(LargeTest, FetchIntoWritesNothingUnlessAllDestinationsFit) {
  const Parameters set = client_.CreateParameters({{"a", Vector({1, 2})}, {"w", large_}}).value();
  std::vector<float> a = {7, 7};
  std::vector<float> short_w(5);
  std::vector<int32_t> integer_w(large_.shape()[0]);
  const auto fetch = [&](const std::string& name, const Destination& destination) {
    return std::string(set.FetchInto({{"a", absl::MakeSpan(a)}, {name, destination}}).message());
  };
  EXPECT_EQ(
      fetch("w", absl::MakeSpan(short_w)),
      "'w' is float32[1200001], in 4800004 bytes, but its destination has 20 bytes of float32");
  EXPECT_THAT(fetch("w", absl::MakeSpan(integer_w)), testing::HasSubstr("4800004 bytes of int32"));
  EXPECT_THAT(fetch("*", absl::MakeSpan(short_w)), testing::HasSubstr("'w' has no destination"));
  EXPECT_THAT(fetch("a*", absl::MakeSpan(short_w)), testing::HasSubstr("not a pattern"));
  EXPECT_THAT(fetch("missing", absl::MakeSpan(short_w)), testing::HasSubstr("'missing'"));
  EXPECT_THAT(a, ElementsAre(7, 7));
}

TEST_F(LargeTest, FetchIntoNamesAbsentGradientsAndWidensSparseOnes) {
  const Parameters set = client_.InitializeParameters("t = zeros((3, 1))\nb = zeros(1)").value();
  const Bindings inputs = {{"i", Tensor::Of<int64_t>({1}, {1})}};
  const GradientSet g = client_.Gradient("loss = sum(t[i])", set, inputs).value().grads.at(0);
  std::vector<float> t = {7, 7, 7};
  std::vector<float> b = {7};
  EXPECT_THAT(g.FetchInto({{"t", absl::MakeSpan(t)}, {"b", absl::MakeSpan(b)}}).value(),
              ElementsAre("b"));
  EXPECT_THAT(t, ElementsAre(0, 1, 0));
  EXPECT_THAT(b, ElementsAre(7));
}

TEST_F(LargeTest, SizesThatOnlyAddUpAreRefused) {
  const Tensor too_long(Dtype::kFloat32, {1}, std::string(8, 0));
  const Tensor too_short(Dtype::kFloat32, {2}, std::string(4, 0));
  const auto set = client_.CreateParameters({{"a", too_long}, {"b", too_short}, {"w", large_}});
  EXPECT_EQ(ReasonOf(set), ErrorReason::kInvalidTensor);
  EXPECT_EQ(MessageOf(set), "the 8 bytes of 'a' don't fit float32[1]");
}

TEST_F(LargeTest, ExistOkOpensWithoutSendingTheValues) {
  const ParametersOptions shared{.name = "model", .exist_ok = true};
  const Parameters first = client_.CreateParameters({{"w", large_}}, shared).value();
  const int calls = proxy_.counts().calls;
  EXPECT_EQ(client_.CreateParameters({{"w", large_}}, shared).value().id(), first.id());
  EXPECT_EQ(proxy_.counts().calls, calls + 1);
  EXPECT_EQ(ReasonOf(client_.CreateParameters({{"v", large_}}, shared)), ErrorReason::kNameTaken);
}

TEST_F(LargeTest, InputsAndOutputsLeaveNothingBehind) {
  const Graph graph = client_.CreateGraph("first = x[0]\ny = x + s").value();
  const int64_t handle_count = HandleCount();
  const RunResult result = graph.Evaluate(params_, {{"x", large_}}).value();
  EXPECT_TRUE(Same(result.outputs.at("y"), Ramp(1)));
  EXPECT_FALSE(result.kept.has_value());
  EXPECT_THAT(result.versions, ElementsAre(0));
  EXPECT_EQ(HandleCount(), handle_count);

  const auto made = client_.InitializeParameters("w = x + 2", {.inputs = {{"x", large_}}});
  EXPECT_TRUE(Same(made.value().Fetch().value().at("w"), Ramp(2)));
}

TEST_F(LargeTest, AGradientAccumulatesOnceBesideLargeResults) {
  const GradientSet total = params_.CreateAccumulator().value();
  const GradientResult result =
      client_
          .Gradient("y = x + 1\nloss = sum(v * y) + sum(w)",
                    {params_, {"v", large_}, {"unused", Vector({1})}}, {{"x", large_}},
                    {.into = total, .weight = 2, .run = {.outputs = {"y"}}})
          .value();
  EXPECT_TRUE(Same(result.outputs.at("y"), Ramp(1)));
  EXPECT_TRUE(result.outputs.contains("loss"));
  EXPECT_TRUE(Same(result.input_grads.at("v"), Ramp(1)));
  EXPECT_FALSE(result.input_grads.at("unused").has_value());
  EXPECT_EQ(result.grads.size(), 1);
  EXPECT_THAT(Fetch(total), ElementsAre(2, 2));
}

TEST_F(LargeTest, VectorsAndGradients) {
  const Parameters set = client_.CreateParameters({{"w", large_}}).value();
  ASSERT_OK(set.Assign(Ramp(1)));
  EXPECT_TRUE(Same(set.Flatten().value(), Ramp(1)));
  EXPECT_TRUE(Same(set.Unflatten(large_).value().Fetch().value().at("w"), large_));

  const GradientSet total = set.CreateAccumulator().value();
  ASSERT_OK(total.Add({{"w", large_}}, {.weight = 2}));
  EXPECT_TRUE(Same(total.Mean().value().Flatten().value(), large_));
}

TEST_F(LargeTest, RowsComeBackAsRows) {
  const Parameters table =
      client_.InitializeParameters("t = zeros((8192, 2000))\nb = zeros(1)").value();
  std::vector<int64_t> rows(600);
  std::iota(rows.begin(), rows.end(), 7);
  const Tensor x(Dtype::kFloat32, {600, 2000}, std::string(large_.bytes().substr(sizeof(float))));
  const Bindings inputs = {{"i", Tensor::Of<int64_t>({600}, rows)}, {"x", x}};
  const GradientSet g = client_.Gradient("loss = sum(t[i] * x)", table, inputs).value().grads.at(0);

  const GradientEntries entries = g.FetchSparse().value();
  const auto& sparse = std::get<SparseRows>(entries.at("t"));
  EXPECT_EQ(Values<int64_t>(sparse.rows), rows);
  EXPECT_TRUE(Same(sparse.values, x));
  EXPECT_TRUE(std::holds_alternative<std::monostate>(entries.at("b")));
}

TEST_F(LargeTest, ABatchGoesInAsManyMessagesAsItNeeds) {
  const Graph graph = client_.CreateGraph("loss = sum(w) * mean(x)").value();
  const Tensor x = Vector(std::vector<float>(400'000, 1));
  Pipeline batch = client_.Batch();
  const GradientSet total = batch.Gradient(graph, params_, {{"x", x}}).grads.at(0);
  for (int i = 0; i < 4; ++i) batch.Gradient(graph, params_, {{"x", x}}, {.into = total});
  ASSERT_OK(batch.Wait());
  EXPECT_THAT(Fetch(total), ElementsAre(FloatEq(5), FloatEq(5)));
}

}  // namespace
}  // namespace gradwire::client

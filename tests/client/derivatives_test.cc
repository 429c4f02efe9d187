#include <optional>
#include <vector>

#include "tests/client/fixture.h"

namespace gradwire::client {
namespace {

using ::testing::Each;

class DerivativesTest : public Fixture {
 protected:
  // With w = (1, 2) and s = 1.
  const Graph cube_ = client_.CreateGraph("y = w ** 3 * x\nn = argmax(y)\nloss = sum(y)").value();
  const Graph head_ = client_.CreateGraph("score = sum(y * y)").value();
  const Bindings ones_ = {{"x", Vector({1, 1})}};
  const Direction axes_ = Direction::Batch({{"w", Tensor::Of<float>({2, 2}, {1, 0, 0, 1})}});
};

TEST_F(DerivativesTest, JvpTakesTensorsAndSets) {
  const JvpResult result = cube_
                               .Jvp(params_, ones_, {GradientAt({1, 2}), {"x", Vector({1, 0})}},
                                    {.outputs = {"y", "n"}, .keep = {"loss"}})
                               .value();
  EXPECT_THAT(Values(result.outputs.at("y")), ElementsAre(1, 8));
  EXPECT_THAT(Values(result.tangents.at("y")), ElementsAre(3 + 1, 24));
  EXPECT_EQ(result.tangents.at("n"), std::nullopt);
  EXPECT_THAT(Fetch(result.kept_tangents.value(), "loss"), ElementsAre(28));
}

TEST_F(DerivativesTest, SetOfTangentsTakesAPrefix) {
  const Graph graph = client_.CreateGraph("y = t.w * t.w").value();
  const JvpResult result = graph.Jvp({{"t", params_}}, {}, {{"t", params_}}).value();
  EXPECT_THAT(Values(result.tangents.at("y")), ElementsAre(2, 8));
}

TEST_F(DerivativesTest, HvpGivesASetOrABatchOfTensors) {
  EXPECT_THAT(Fetch(cube_.Hvp(params_, ones_, params_).value().grads.at(0)), ElementsAre(6, 24));
  const GradientResult batch = cube_.Hvp(params_, ones_, axes_).value();
  EXPECT_TRUE(batch.grads.empty());
  EXPECT_THAT(Values(batch.batched_grads.at(0).at("w")), ElementsAre(6, 0, 0, 12));
  EXPECT_EQ(batch.batched_grads.at(0).at("s"), std::nullopt);
}

TEST_F(DerivativesTest, TapeRunsBackwardsManyTimesAndIsReleased) {
  const int64_t handle_count = HandleCount();
  {
    const ForwardResult forward =
        cube_.Forward({params_, {"x", Vector({1, 1})}}, {}, {.outputs = {"y", "loss"}}).value();
    EXPECT_THAT(Values(forward.outputs.at("y")), ElementsAre(1, 8));
    ASSERT_OK(params_.Assign(Vector({5, 5}), {"w"}));

    const GradientResult first = forward.tape.Backward({.cotangent = Vector({0, 2})}).value();
    EXPECT_THAT(Fetch(first.grads.at(0)), ElementsAre(0, 24));
    EXPECT_THAT(Values(first.input_grads.at("x")), ElementsAre(0, 16));
    EXPECT_THAT(first.versions, ElementsAre(0));
    const GradientResult second =
        forward.tape.Backward({.output = "loss", .into = first.grads[0], .keep_grads = {"x"}})
            .value();
    EXPECT_THAT(Fetch(first.grads[0]), ElementsAre(3, 24 + 12));
    EXPECT_THAT(Fetch(second.kept_grads.value(), "x"), ElementsAre(1, 8));
  }
  EXPECT_EQ(HandleCount(), handle_count);
}

TEST_F(DerivativesTest, PerExampleClipsEachGradient) {
  const Bindings examples = {{"x", Tensor::Of<float>({2, 2}, {3, 4, 12, 16})}};
  const GradientResult result = graph_.PerExample(params_, examples, {.clip_norm = 10}).value();
  EXPECT_THAT(Values<double>(result.norms), ElementsAre(5, 20));
  EXPECT_THAT(Values(result.outputs.at("loss")), ElementsAre(11, 44));
  EXPECT_THAT(Fetch(result.grads.at(0)), ElementsAre(3 + 6, 4 + 8));

  const auto noised = [&](int64_t seed) {
    return Fetch(
        graph_.PerExample(params_, examples, {.noise_std = 1}, {.run = {.seed = seed}})->grads[0]);
  };
  EXPECT_EQ(noised(1), noised(1));
  EXPECT_NE(noised(1), noised(2));
}

TEST_F(DerivativesTest, StepsUseOneAnothersHandles) {
  for (const bool streams : {false, true}) {
    const int64_t handle_count = HandleCount();
    {
      Pipeline steps = streams ? client_.Stream() : client_.Batch();
      const PendingForward forward = steps.Forward(cube_, params_, ones_, {.keep = {"y"}});
      const auto head = steps.Gradient(head_, {}, forward.kept.value(), {.keep_grads = {"y"}});
      const auto body = steps.Backward(forward.tape, {.cotangent_set = head.kept_grads});
      const PendingJvp inner = steps.Jvp(cube_, params_, ones_, params_, {.keep = {"y"}});
      const auto outer = steps.Jvp(head_, inner.kept.value(), {}, inner.kept_tangents.value());
      const auto product = steps.Hvp(cube_, params_, ones_, body.grads.at(0));
      const auto products = steps.Hvp(cube_, params_, ones_, axes_);
      const auto each = steps.PerExample(graph_, params_, {{"x", Vector({0})}});
      const auto absent = steps.Backward(forward.tape, {.output = "loss", .keep_grads = {"s"}});
      ASSERT_OK(steps.Wait());

      EXPECT_THAT(Fetch(body.grads[0]), ElementsAre(6, 192));
      EXPECT_THAT(Values(outer.Get()->tangents.at("score")), ElementsAre(6 + 2 * 192));
      EXPECT_THAT(Fetch(product.grads.at(0)), ElementsAre(6 * 6, 12 * 192));
      EXPECT_THAT(Values(products.Get()->batched_grads.at(0).at("w")), ElementsAre(6, 0, 0, 12));
      EXPECT_THAT(Values<double>(each.Get()->norms), ElementsAre(0));
      EXPECT_FALSE(absent.Get()->kept_grads.has_value());
      EXPECT_EQ(forward.Get()->tape.id(), forward.tape.id());
    }
    EXPECT_EQ(HandleCount(), handle_count);
  }
}

TEST_F(DerivativesTest, LargeTangentsAndCotangentsGoInChunks) {
  const int64_t handle_count = HandleCount();
  {
    const Tensor twos = Vector(std::vector<float>(1'200'001, 2));
    const Graph graph = client_.CreateGraph("n = argmax(x)\ny = x * x").value();
    const JvpResult jvp =
        graph.Jvp({}, {{"x", twos}}, {{"x", twos}}, {.outputs = {"y", "n"}}).value();
    EXPECT_EQ(jvp.tangents.at("y").value().shape(), twos.shape());
    EXPECT_THAT(Values(jvp.tangents.at("y")), Each(8));
    EXPECT_EQ(jvp.tangents.at("n"), std::nullopt);
    EXPECT_FALSE(jvp.kept || jvp.kept_tangents || !jvp.versions.empty());

    const ForwardResult forward = graph.Forward({{"x", twos}, {"unused", Vector({1})}}).value();
    const GradientResult backward = forward.tape.Backward({.cotangent = twos}).value();
    EXPECT_EQ(backward.input_grads.at("x").value().shape(), twos.shape());
    EXPECT_THAT(Values(backward.input_grads.at("x")), Each(8));
    EXPECT_EQ(backward.input_grads.at("unused"), std::nullopt);
    EXPECT_FALSE(backward.kept_grads || !backward.versions.empty());
  }
  EXPECT_EQ(HandleCount(), handle_count);
}

TEST_F(DerivativesTest, MistakesAreNamed) {
  EXPECT_THAT(MessageOf(cube_.Hvp(params_, ones_, axes_, {.into = GradientAt({1, 1})})),
              HasSubstr("takes no `into`"));
  EXPECT_THAT(MessageOf(cube_.Gradient(params_, ones_,
                                       {.cotangent = Vector({1}), .cotangent_set = params_})),
              HasSubstr("not both"));
  const Tape tape = cube_.Forward(params_, ones_).value().tape;
  EXPECT_THAT(MessageOf(tape.Backward({.run = {.seed = 1}})), HasSubstr("give nothing else"));
  ASSERT_OK(tape.Release());
  EXPECT_EQ(ReasonOf(tape.Backward()), ErrorReason::kHandleNotFound);
}

}  // namespace
}  // namespace gradwire::client

#include "tests/client/fixture.h"

namespace gradwire::client {
namespace {

using ::testing::Contains;
using ::testing::Key;

using DiagnosisTest = Fixture;

TEST_F(DiagnosisTest, ExplainNeedsNoElements) {
  const Graph graph = client_.CreateGraph("loss = sum(tanh(w * x))").value();
  const Bindings inputs = {{"x", Tensor(Dtype::kFloat32, {int64_t{1} << 30, 2}, "")}};
  const Explanation forward = ExplainEvaluate(graph, params_, inputs).value();
  EXPECT_GT(forward.peak_bytes, int64_t{8} << 30);
  EXPECT_THAT(forward.steps.at(0).operations, Contains(Key("tanh")));
  EXPECT_THAT(forward.dot, HasSubstr("input 'x'"));
  EXPECT_THAT(ExplainGradient(graph, params_, inputs).value().text, HasSubstr("gradient by 'w'"));
}

TEST_F(DiagnosisTest, CheckFiniteGivesTheLine) {
  const Graph graph = client_.CreateGraph("y = sqrt(w - 1)\nloss = sum(y)").value();
  const auto result = graph.Gradient(params_, {}, {.run = {.check_finite = true}});
  EXPECT_EQ(ReasonOf(result), ErrorReason::kNonFiniteValue);
  EXPECT_THAT(MessageOf(result), HasSubstr("the backward pass makes an infinity"));
  EXPECT_THAT(MessageOf(result), HasSubstr("y = sqrt(w - 1)"));
}

TEST_F(DiagnosisTest, CheckGradientFindsTheTensorThatIsWrong) {
  EXPECT_TRUE(CheckGradient(graph_, params_, {{"x", Vector({3, 4})}}).value().passed);
  const Graph graph = client_.CreateGraph("loss = sum(w * stop_gradient(x))").value();
  const GradientCheck check = CheckGradient(graph, {params_, {"x", Vector({3, 4})}}).value();
  EXPECT_FALSE(check.passed);
  EXPECT_TRUE(check.tensors.at("w").passed);
  EXPECT_NEAR(check.tensors.at("x").error, 1, 1e-6);
}

}  // namespace
}  // namespace gradwire::client

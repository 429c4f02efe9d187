// Whole programs on the reference, and the checks that compare the devices with it.
#include <cmath>

#include "tests/support/cases.h"
#include "tests/support/random_graph.h"

namespace gradwire::test {
namespace {

class CaseTest : public testing::TestWithParam<Case> {};

TEST_P(CaseTest, PassesOnTheReference) {
  EXPECT_TRUE(GetParam().IsAnsweredBy(RunOnReference(GetParam().call)));
}

INSTANTIATE_TEST_SUITE_P(All, CaseTest, testing::ValuesIn(GradientCases()),
                         testing::PrintToStringParamName());

TEST(RandomGraphTest, GradientsMatchFiniteDifferences) {
  for (uint64_t seed = 0; seed < 400; ++seed) {
    EXPECT_TRUE(MatchesFiniteDifferences(RandomGraph(seed, {.float64_only = true})))
        << "\nseed " << seed;
  }
}

TEST(ChecksTest, FiniteDifferencesCatchAWrongGradient) {
  EXPECT_FALSE(MatchesFiniteDifferences({.text = "loss = x + 0.001 * stop_gradient(x)",
                                         .tensors = {{"x", MakeVector(DType::kFloat64, {1, 2})}},
                                         .by = {"x"}}));
}

TEST(ChecksTest, ClosenessCatchesEachKindOfDifference) {
  const auto floats = [](double value) { return MakeVector(DType::kFloat32, {value}); };
  EXPECT_TRUE(IsClose(floats(1.00001), floats(1)));
  EXPECT_FALSE(IsClose(floats(1.001), floats(1)));
  EXPECT_FALSE(IsClose(floats(NAN), floats(1)));
  EXPECT_FALSE(IsClose(floats(1), floats(NAN)));
  EXPECT_FALSE(IsClose(floats(3e38), floats(INFINITY)));
  EXPECT_FALSE(IsClose(MakeVector(DType::kFloat64, {1}), floats(1)));
  EXPECT_FALSE(
      Agree(Outcome{.gradients = {{"x", floats(0)}}}, Outcome{.gradients = {{"x", std::nullopt}}}));
}

}  // namespace
}  // namespace gradwire::test

// The primitives' definitions where the language doesn't reach them, or no library is the oracle.
#include "core/reference/evaluate.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "core/graph/primitives.h"
#include "tests/support/checks.h"

namespace gradwire::test {
namespace {

using enum DType;
using enum Elementwise;
using Integers = std::vector<int64_t>;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

class EvaluateTest : public testing::Test {
 protected:
  Value Reals(const std::vector<double>& values, DType dtype = kFloat64) {
    return graph_.AddLiteral(MakeVector(dtype, values));
  }

  Value Whole(const Integers& values, DType dtype = kInt64) {
    return graph_.AddLiteral(HostTensor::FromIntegers({dtype, {std::ssize(values)}}, values));
  }

  HostTensor Compute(Value x) { return reference::Evaluate(graph_, {x}, {}).value()[0]; }

  testing::AssertionResult Is(Value x, const std::vector<double>& expected) {
    return IsClose(Compute(x), MakeTensor(x.dtype(), x.shape(), expected),
                   Tolerance{.relative = 1e-13});
  }

  Graph& graph() { return graph_; }

 private:
  Graph graph_;
};

TEST_F(EvaluateTest, RoundsOnlyAtNarrowingCastsAndOutputs) {
  const Value big = Reals({0x1p30}, kFloat32);
  EXPECT_TRUE(Is((big + 1) - big, {1}));
  EXPECT_TRUE(Is(Cast(Cast(big + 1, kFloat64), kFloat32) - big, {0}));
  EXPECT_TRUE(Is(Cast(Cast(Reals({2049, 1e5}), kFloat16), kFloat64), {2048, kInf}));
}

TEST_F(EvaluateTest, CastsToIntegersSaturateFromFloatsAndWrapFromIntegers) {
  const Value x = Reals({-2.7, 300.5, kNan, kInf, -1e30});
  EXPECT_EQ(Compute(Cast(x, kInt32)).ToIntegers(), (Integers{-2, 300, 0, INT32_MAX, INT32_MIN}));
  EXPECT_EQ(Compute(Cast(x, kInt64)).ToIntegers(), (Integers{-2, 300, 0, INT64_MAX, INT64_MIN}));
  EXPECT_EQ(Compute(Cast(x, kUInt8)).ToIntegers(), (Integers{254, 44, 0, 255, 0}));
  EXPECT_EQ(Compute(Cast(x, kBool)).ToIntegers(), (Integers{1, 1, 1, 1, 1}));
  EXPECT_EQ(Compute(Cast(Whole({0x100000005}), kInt32)).ToIntegers(), Integers{5});
}

TEST_F(EvaluateTest, IntegerDivisionNeverTraps) {
  const Value a = Whole({7, -7, 7, INT64_MIN});
  const Value b = Whole({-2, 2, 0, -1});
  EXPECT_EQ(Compute(Apply(kFloorDivide, a, b)).ToIntegers(), (Integers{-4, -4, 0, INT64_MIN}));
  EXPECT_EQ(Compute(Apply(kModulo, a, b)).ToIntegers(), (Integers{-1, 1, 0, 0}));
}

TEST_F(EvaluateTest, IntegerPowersWrapAndTruncate) {
  EXPECT_EQ(Compute(Apply(kPower, Whole({2, -1, -1, 1, 0, 2, -3}, kInt32),
                          Whole({-1, -3, -2, -5, 0, 31, 3}, kInt32)))
                .ToIntegers(),
            (Integers{0, -1, 1, 1, 1, INT32_MIN, -27}));
}

TEST_F(EvaluateTest, DigammaHasItsKnownValues) {
  constexpr double kAtHalf = -std::numbers::egamma - 2 * std::numbers::ln2;
  EXPECT_TRUE(Is(Apply(kDigamma, Reals({1, 0.5, -0.5, 0.0, -0.0, -2})),
                 {-std::numbers::egamma, kAtHalf, kAtHalf + 2, -kInf, kInf, kNan}));
}

TEST_F(EvaluateTest, SpecialValuesFollowTheDefinitions) {
  EXPECT_TRUE(Is(Apply(kChain, Reals({0, 0, 2}), Reals({kInf, kNan, kInf})), {0, 0, kInf}));
  EXPECT_TRUE(Is(Apply(kLogAddExp, Reals({kInf, -kInf, -kInf}), Reals({kInf, -kInf, 3})),
                 {kInf, -kInf, 3}));
  EXPECT_TRUE(Is(Apply(kMinimum, Reals({kNan, 1}), Reals({1, kNan})), {kNan, kNan}));
  EXPECT_TRUE(Is(Apply(kRound, Reals({0.5, 1.5, -2.5})), {0, 2, -2}));
  EXPECT_TRUE(Is(Apply(kSigmoid, Reals({-700})), {std::exp(-700)}));
}

// The known answers that Random123 publishes for threefry2x32 with 20 rounds.
TEST_F(EvaluateTest, UniformIsThreefry) {
  const Value keys = Whole({0, -1, 0x0370734413198a2e});
  const Value counters = Whole({0, -1, static_cast<int64_t>(0x85a308d3243f6a88)});
  std::vector<double> wide;
  std::vector<double> narrow;
  for (const uint64_t bits :
       {0x6b20015999ba4efeULL, 0x1cb996fcbb002be7ULL, 0xc4923a9c483df7a0ULL}) {
    wide.push_back(static_cast<double>(bits >> 11) * 0x1p-53);
    narrow.push_back(static_cast<double>(bits >> 40) * 0x1p-24);
  }
  EXPECT_EQ(Compute(Uniform(keys, counters, kFloat64)), MakeVector(kFloat64, wide));
  EXPECT_EQ(Compute(Uniform(keys, counters, kFloat32)), MakeVector(kFloat32, narrow));
}

TEST_F(EvaluateTest, AssembleAddsWherePiecesOverlap) {
  EXPECT_TRUE(Is(Assemble({4}, {Reals({1, 2}), Reals({10, 20})}, {{{0}, {1}}, {{3}, {-2}}}),
                 {1, 22, 0, 10}));
}

TEST_F(EvaluateTest, ReducingNothingGivesTheIdentity) {
  EXPECT_TRUE(Is(Reduce(Combiner::kProduct, Reals({}), {0}), {1}));
  EXPECT_TRUE(Is(Reduce(Combiner::kMax, Reals({}), {0}), {-kInf}));
}

TEST_F(EvaluateTest, SkipsNodesThatNoOutputNeeds) {
  const Value bad = CheckIndex(Whole({5}), 2, "here");
  EXPECT_TRUE(Is(Reals({1}), {1}));
  EXPECT_EQ(reference::Evaluate(graph(), {bad}, {}).status().code(),
            absl::StatusCode::kInvalidArgument);
}

TEST_F(EvaluateTest, RefusesInputsOfAnotherType) {
  const Value x = graph().AddInput({kFloat32, {2}});
  EXPECT_EQ(reference::Evaluate(graph(), {x}, {MakeVector(kFloat32, {1})}).status().code(),
            absl::StatusCode::kInternal);
}

}  // namespace
}  // namespace gradwire::test

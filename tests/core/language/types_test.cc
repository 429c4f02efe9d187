#include <cmath>

#include "tests/core/language/evaluation.h"

namespace gradwire::test {
namespace {

using enum DType;

// A vector [1, 0] of each dtype.
Tensors OneOfEach() {
  return {{"b", MakeVector(kBool, {1, 0})},      {"u8", MakeVector(kUInt8, {1, 0})},
          {"i32", MakeVector(kInt32, {1, 0})},   {"i64", MakeVector(kInt64, {1, 0})},
          {"f16", MakeVector(kFloat16, {1, 0})}, {"bf16", MakeVector(kBFloat16, {1, 0})},
          {"f32", MakeVector(kFloat32, {1, 0})}, {"f64", MakeVector(kFloat64, {1, 0})}};
}

void ExpectDType(DType dtype, const std::vector<std::string>& expressions) {
  for (const std::string& expression : expressions) {
    EXPECT_EQ(DTypeName(Output("y = " + expression, OneOfEach()).type.dtype), DTypeName(dtype))
        << expression;
  }
}

TEST(PromotionTest, IntegersTakeTheFloatsType) {
  ExpectDType(kFloat16, {"i64 * f16", "f16 @ i64", "b + f16", "concat([i32, f16])", "f16 / u8"});
  ExpectDType(kFloat64, {"i32 @ f64", "where(b, i64, f64)", "i64.at[0].set(f64[0])"});
}

TEST(PromotionTest, MixedTypesTakeTheWider) {
  ExpectDType(kFloat32, {"f16 + bf16", "bf16 @ f16", "f16 * f32", "stack([bf16, f16, i64])"});
  ExpectDType(kFloat64, {"f32 - f64", "maximum(f64, bf16)", "clip(f32, f64, 1)"});
  ExpectDType(kInt32, {"u8 + i32", "b * i32", "i32 @ i32"});
  ExpectDType(kInt64, {"i32 + i64", "b + 1", "b - b", "u8 + 256", "i32 + arange(2)"});
}

TEST(PromotionTest, LiteralsTakeTheTypeThatTheyMeet) {
  ExpectDType(kBFloat16,
              {"bf16 * 0.5", "bf16 + array([0.1, 2])", "zeros(2) + bf16", "eye(2) @ bf16",
               "sin(arange(2) / 3) * bf16", "where(b, 1.0, -inf) + bf16", "one_hot(i64, 2) * bf16",
               "normal(2) * bf16", "zeros(2).at[0].set(bf16[0])", "dropout(bf16, 0.5)"});
  ExpectDType(kUInt8, {"u8 + 1", "u8 ** 2", "where(b, u8, 255)", "clip(u8, 0, 1)", "relu(u8)"});
  ExpectDType(kFloat32, {"zeros(2, float32) + bf16", "ones_like(f32) * f16"});
}

TEST(PromotionTest, LiteralsAloneAreFloat32OrInt64) {
  ExpectDType(kFloat32, {"0.5", "zeros(2)", "array([1, 2.5])", "uniform(2)", "full(2, 1.5)", "[]"});
  ExpectDType(kInt64, {"1", "arange(2)", "array([1, True])", "full(2, 1)"});
  ExpectDType(kBool,
              {"True", "full(2, False)", "b + b", "b * b", "~b", "b @ b", "max(b)", "f64 < 1"});
}

TEST(PromotionTest, FloatWorkOnIntegersIsFloat32) {
  ExpectDType(kFloat32, {"i64 * 0.5", "b + 0.5", "i64 / i64", "mean(i64)", "exp(u8)", "std(b)",
                         "softmax(i32)", "i64 ** -1", "i64 ** 0.5", "norm(i64)", "gelu(i32)"});
}

TEST(PromotionTest, SumsOfIntegersAreInt64) {
  ExpectDType(kInt64, {"sum(b)", "sum(u8)", "sum(i32)", "prod(i32)", "argmax(f16)"});
  ExpectDType(kInt32, {"sum(b, dtype=int32)", "max(i32)"});
}

TEST(PromotionTest, AWrittenTensorKeepsItsType) {
  ExpectDType(kBool, {"b.at[0].set(1)", "b.at[i64].max(b)", "pad(b, 1, constant_values=1)"});
  ExpectDType(kUInt8, {"u8.at[0].set(i64[0])"});
  ExpectDType(kFloat16, {"f16.at[0].set(f64[0])", "f16.at[i64].add(f32)",
                         "pad(f16, 1, constant_values=f64[0])"});
}

TEST(PromotionTest, DTypesHaveSeveralSpellings) {
  ExpectDType(kFloat64, {"b.astype(float64)", "b.astype('float64')", "b.astype(np.float64)",
                         "b.astype(float)", "b.astype(f64.dtype)", "float64(b)"});
}

TEST(PrecisionTest, LiteralsAreNotRoundedBeforeTheyMeetFloat64) {
  const Tensors x = {{"x", Doubles({1})}};
  for (const std::string literal : {"0.1", "array([0.1])", "full(1, 0.1)", "ones(1) / 10",
                                    "arange(1, 2) * 0.1", "where(x > 0, 0.1, 0)"}) {
    EXPECT_EQ(Output("y = x * (" + literal + ")", x), Doubles({0.1})) << literal;
  }
}

TEST(PrecisionTest, SixteenBitFloatsRoundOnlyWhenAsked) {
  const Tensors x = {{"x", MakeVector(kFloat16, {2048})}};
  EXPECT_EQ(Output("y = (x + 1) - x", x), MakeVector(kFloat16, {1}));
  EXPECT_EQ(Output("y = (x + 1).astype(float16) - x", x), MakeVector(kFloat16, {0}));
  EXPECT_EQ(Output("y = mean(broadcast_to(x, (5000,)), keepdims=True)", x), x.at("x"));
}

TEST(PrecisionTest, SmallIntegersWrapAfterEachOperation) {
  const Tensors x = {{"u", MakeVector(kUInt8, {200})}, {"i", MakeVector(kInt32, {2147483647})}};
  EXPECT_TRUE(
      Gives("y = concat([(u + u) // 2, -u, ~u, u * u % 7, u.at[[0, 0]].add(100) // 2, "
            "(u @ u)[None], (i + 1) // 2])",
            "[72, 56, 55, 1, 72, 64, -1073741824]", x));
  EXPECT_TRUE(Gives("y = [u[0] < 300, u[0] > -1, i[0] < 2 ** 31]", "[True, True, True]", x));
}

TEST(PrecisionTest, LargeIntegersStayExact) {
  EXPECT_EQ(Output("y = sum(array([2 ** 60, 1])) + arange(2)").ToIntegers(),
            (std::vector<int64_t>{(int64_t{1} << 60) + 1, (int64_t{1} << 60) + 2}));
}

TEST(ExtentTest, RankEightWorks) {
  // Tiling makes 256 ones and as many zeros, and the index keeps half of each.
  EXPECT_TRUE(Gives("y = sum(tile(x, (2,) * 8).T[:1] @ ones((4, 1), int32))", "128",
                    {{"x", Counting({2, 1, 1, 1, 1, 1, 1, 1})}}));
}

TEST(ExtentTest, EmptyTensorsHaveEmptyResultsAndGradients) {
  for (const std::string expression : {"softmax(x, 0)",
                                       "log_softmax(x)",
                                       "x @ x.T",
                                       "x.T @ x",
                                       "concat([x, x], 1)",
                                       "roll(x, 1, 0)",
                                       "flip(x)",
                                       "tile(x, (2, 2))",
                                       "pad(x, 1)",
                                       "x[[]]",
                                       "x[:, [0, 0]]",
                                       "x.at[[]].set(1)",
                                       "x.at[:, [1]].add(1)",
                                       "x.at[x > 0].set(0)",
                                       "var(x, 1)",
                                       "max(x, 1)",
                                       "norm(x)",
                                       "diag(x)",
                                       "logsumexp(x, 1)",
                                       "dropout(x, 0.5)",
                                       "cross_entropy(x, zeros(0, int32), reduction='sum')"}) {
    const Outcome outcome = RunOnReference({.text = "loss = sum(" + expression + ")",
                                            .tensors = {{"x", Counting({0, 3}, kFloat64)}},
                                            .by = {"x"}})
                                .value();
    EXPECT_EQ(outcome.outputs.at("loss"), MakeTensor(kFloat64, {}, {0})) << expression;
    EXPECT_EQ(outcome.gradients.at("x"), Counting({0, 3}, kFloat64)) << expression;
  }
}

HostTensor Draw(const std::string& expression, int64_t seed) {
  return RunOnReference({.text = "loss = " + expression, .seed = seed}).value().outputs.at("loss");
}

TEST(RandomTest, DependsOnTheSeedAlone) {
  EXPECT_EQ(Draw("normal((3, 4))", 7), Draw("normal((3, 4))", 7));
  EXPECT_NE(Draw("normal((3, 4))", 7), Draw("normal((3, 4))", 8));
}

TEST(RandomTest, EachDrawHasItsOwnStream) {
  EXPECT_TRUE(Gives("def f(): return uniform(50, float64)\ny = any(f()[:, None] == f())", "False"));
}

TEST(RandomTest, DrawsHaveTheirDistributions) {
  // Each bound is about five standard errors.
  EXPECT_TRUE(Gives(R"(
      u, z, d = uniform(40000), normal(40000), dropout(ones(40000), 0.75)
      y = [min(u) >= 0, max(u) < 1, abs(mean(u) - 0.5) < 0.0075, abs(var(u) - 1 / 12) < 0.002,
           abs(mean(z)) < 0.025, abs(var(z) - 1) < 0.035, abs(mean(z ** 4) - 3) < 0.25,
           all((d == 0) | (d == 4)), abs(mean(d) - 1) < 0.045, all(dropout(u, 1) == 0)])",
                    "[True] * 10"));
}

}  // namespace
}  // namespace gradwire::test

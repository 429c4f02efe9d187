// Derivatives where the mathematics leaves a choice, and values at the edges of a type's range.
#include <cmath>
#include <limits>
#include <numbers>

#include "core/cpu/cpu_device.h"
#include "tests/core/language/evaluation.h"

namespace gradwire::test {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();

// Differentiates sum(expression) by x and along x[i], on the reference and on the CPU, where the
// compiler's simplifications must keep the conventions too.
std::vector<Outcome> Differentiate(const std::string& expression, const std::vector<double>& x,
                                   size_t i) {
  static Device* const kCpu = OpenCpuDevice().release();
  std::vector<double> direction(x.size());
  direction[i] = 1;
  const Call call{.text = "loss = sum(" + expression + ")",
                  .tensors = {{"x", Doubles(x)}},
                  .by = {"x"},
                  .direction = {{"x", Doubles(direction)}}};
  return {RunOnReference(call).value(), RunOnDevice(*kCpu, call).value()};
}

// In reverse mode and in forward mode.
void ExpectSlopes(const std::string& expression, const std::vector<double>& x,
                  const std::vector<double>& expected) {
  for (size_t i = 0; i < x.size(); ++i) {
    for (const Outcome& outcome : Differentiate(expression, x, i)) {
      EXPECT_TRUE(IsClose(outcome.gradients.at("x").value(), Doubles(expected))) << expression;
      EXPECT_TRUE(IsClose(outcome.output_tangents.at("loss").value(),
                          MakeTensor(DType::kFloat64, {}, {expected[i]})))
          << "the JVP of " << expression << " along element " << i;
    }
  }
}

// In forward mode and in reverse mode, each over the gradient.
void ExpectHessian(const std::string& expression, const std::vector<double>& x,
                   const std::vector<std::vector<double>>& expected) {
  const HostTensor zeros = Doubles(std::vector<double>(x.size()));
  for (size_t i = 0; i < x.size(); ++i) {
    for (const Outcome& outcome : Differentiate(expression, x, i)) {
      EXPECT_TRUE(IsClose(outcome.gradient_tangents.at("x").value_or(zeros), Doubles(expected[i])))
          << "the HVP of " << expression << " along element " << i;
    }
    const std::string slope = "grad(sum(" + expression + "), x)[" + std::to_string(i) + "]";
    for (const Outcome& outcome : Differentiate(slope, x, i)) {
      EXPECT_TRUE(IsClose(outcome.gradients.at("x").value_or(zeros), Doubles(expected[i])))
          << slope;
    }
  }
}

TEST(KinkTest, SlopesArePyTorchs) {
  ExpectSlopes("relu(x)", {-1, 0, 1}, {0, 0, 1});
  ExpectSlopes("abs(x)", {-1, 0, 1}, {-1, 0, 1});
  ExpectSlopes("leaky_relu(x, 0.25)", {-1, 0, 1}, {0.25, 0.25, 1});
  ExpectSlopes("elu(x, 2)", {0, 1000}, {2, 1});
  ExpectSlopes("clip(x, 0, 1)", {-1, 0, 0.5, 1, 2}, {0, 1, 1, 1, 0});
  ExpectSlopes("clip(x[0], x[1], x[2])", {0, 1, 2}, {0, 1, 0});
  ExpectSlopes("floor(x) + ceil(x) + round(x) + sign(x) + x // 1 + x", {0, 0.5}, {1, 1});
}

TEST(KinkTest, TiesShare) {
  ExpectSlopes("maximum(x[0], x[1])", {2, 2}, {0.5, 0.5});
  ExpectSlopes("minimum(x, 2)", {2, 3}, {0.5, 0});
  ExpectSlopes("max(x)", {3, 1, 3, 3, 3}, {0.25, 0, 0.25, 0.25, 0.25});
  ExpectSlopes("min(x.reshape(2, 2), axis=1)", {1, 1, 0, 5}, {0.5, 0.5, 1, 0});
  ExpectSlopes("x[:1].at[0].max(x[1])", {2, 2}, {0.5, 0.5});
  ExpectSlopes("x[:1].at[[0]].min(x[1:])", {2, 2}, {0.5, 0.5});
}

TEST(KinkTest, MaxPoolPicksTheFirstOfTies) {
  ExpectSlopes("max_pool(x[None, None], 2)", {1, 1, 0, 5}, {1, 0, 0, 1});
  ExpectSlopes("max_pool(x.reshape(1, 1, 2, 2), 2)", {0, 3, 3, 3}, {0, 1, 0, 0});
  ExpectSlopes("max_pool(x[None, None], 3, 1, 1)", {2, 2, 2}, {2, 1, 0});
  // The padding ties here, and comes first.
  ExpectSlopes("max_pool(x[None, None], 2, padding=1)", {-kInf, -kInf}, {1, 1});
}

TEST(KinkTest, SortsKeepTiesInOrder) {
  ExpectSlopes("sort(x) * [1, 10, 100]", {2, 2, 1}, {10, 100, 1});
  ExpectSlopes("top_k(x, 1)[0]", {1, 2, 2}, {0, 1, 0});
}

TEST(KinkTest, NormAndStdAreFlatAtZero) {
  ExpectSlopes("norm(x.reshape(2, 2), axis=1)", {0, 0, 3, 4}, {0, 0, 0.6, 0.8});
  ExpectSlopes("std(x)", {0.1, 0.1, 0.1}, {0, 0, 0});
  EXPECT_EQ(Output("y = [std(x), var(x)]", {{"x", Doubles({0.1, 0.1, 0.1})}}), Doubles({0, 0}));
}

TEST(ZeroCotangentTest, HidesAnInfiniteOrNanSlope) {
  for (const std::string function : {"sqrt(x)",
                                     "rsqrt(x)",
                                     "log(x)",
                                     "log2(x)",
                                     "log1p(x - 1)",
                                     "1 / x",
                                     "x ** 0.3",
                                     "x ** -2",
                                     "asin(x - 1)",
                                     "acos(x - 1)",
                                     "acosh(x + 1)",
                                     "atanh(x - 1)",
                                     "lgamma(x)",
                                     "exp(1 / x)",
                                     "gelu(1 / x)",
                                     "silu(log(x))",
                                     "softplus(log(x))",
                                     "atan2(x, x)",
                                     "x * inf",
                                     "reciprocal(x)",
                                     "x ** x",
                                     "2 ** (1 / x)",
                                     "x % x",
                                     "expm1(1 / x)",
                                     "square(1 / x)",
                                     "sin(1 / x)",
                                     "cos(1 / x)",
                                     "tan(1 / x)",
                                     "atan(1 / x)",
                                     "sinh(1 / x)",
                                     "cosh(1 / x)",
                                     "tanh(log(x))",
                                     "asinh(log(x))",
                                     "erf(log(x))",
                                     "abs(log(x))",
                                     "sigmoid(log(x))",
                                     "log_sigmoid(log(x))",
                                     "elu(log(x))",
                                     "leaky_relu(log(x))",
                                     "gelu(1 / x, 'tanh')",
                                     "logaddexp(log(x), log(x))",
                                     "prod(1 / x)",
                                     "cumprod(1 / x)",
                                     "cumsum(log(x))",
                                     "softmax(1 / x)",
                                     "logsumexp(log(x))",
                                     "norm(1 / x)",
                                     "var(1 / x)",
                                     "layer_norm(1 / x)"}) {
    ExpectSlopes("where(x > 0, " + function + ", 2 * x)", {0, -1}, {2, 2});
    ExpectHessian("where(x > 0, " + function + ", x * x)", {0, -1}, {{2, 0}, {0, 2}});
  }
}

TEST(ZeroCotangentTest, LosesNoSecondDerivative) {
  ExpectHessian("sin(x) ** 2", {0}, {{2}});
  ExpectHessian("(exp(x) - 1) ** 2", {0}, {{2}});
  ExpectHessian("log(x) ** 2", {1}, {{2}});
  ExpectHessian("(x[0] / x[1] - 1) ** 2", {1, 1}, {{2, -2}, {-2, 2}});
  ExpectHessian("x[0] * tanh(x[1])", {0, 0}, {{0, 1}, {1, 0}});
}

TEST(ZeroCotangentTest, LosesNoThirdDerivative) {
  ExpectHessian("grad(sum(log(x) ** 2), x)", {1}, {{-6}});
  ExpectHessian("grad(sum((exp(x) - 1) ** 2), x)", {0}, {{6}});
}

TEST(ZeroCotangentTest, MeetsInfinityAsIeeeSaysInMatmulAndConvolution) {
  for (const std::string product :
       {"x @ array([inf])", "conv(x[None], full((1, 1, 1), inf))",
        "conv(tile(x, (1, 40000)), full((1, 1, 1), inf))",
        "conv_transpose(x[None], full((1, 1, 1), inf))", "einsum('i,ij', x, full((1, 2), inf))"}) {
    EXPECT_TRUE(std::isnan(Slopes("where(False, " + product + ", 0)", {1})[0])) << product;
  }
}

TEST(SelectionTest, TheSideNotChosenGetsNothingFromAnInfiniteCotangent) {
  for (const std::string selection :
       {"relu(x)", "where(x > 0, x, 0)", "clip(x, 0, 1)", "maximum(x, 0)", "-minimum(-x, 0)",
        "max([x[0], 0])", "-min([-x[0], 0])", "x.at[0].set(0)", "x.at[[0]].set(0)",
        "x.at[[0]].max(0)", "x.at[x < 0].set(0)", "tril(x, -1)",
        "max_pool(array([[[x[0], 0]]]), 2)", "top_k([x[0], 0], 1)[0]", "sort([x[0], 0])[1]",
        "dropout(x, 1)", "-clip(-x, -1, 0)", "-(-x).at[[0]].min(0)", "cumsum([0, x[0]])[0]"}) {
    ExpectSlopes("sqrt(" + selection + ")", {-1}, {0});
  }
}

TEST(StabilityTest, SmoothFunctionsHaveNoKinkAtZero) {
  ExpectSlopes("softplus(x)", {0}, {0.5});
  ExpectSlopes("log_sigmoid(x)", {0}, {0.5});
  ExpectSlopes("logaddexp(x[0], x[1])", {3, 3}, {0.5, 0.5});
  ExpectSlopes("logsumexp(x)", {3, 3}, {0.5, 0.5});
}

TEST(StabilityTest, SmoothFunctionsCurveAtZero) {
  ExpectHessian("softplus(x)", {0}, {{0.25}});
  ExpectHessian("log_sigmoid(x)", {0}, {{-0.25}});
  ExpectHessian("silu(x)", {0}, {{0.5}});
  ExpectHessian("gelu(x)", {0}, {{std::sqrt(2 / std::numbers::pi)}});
  ExpectHessian("grad(sum(grad(sum(softplus(x)), x)), x)", {0}, {{-0.125}});
  for (const std::string function :
       {"logaddexp(x[0], x[1])", "logsumexp(x)", "-log_softmax(x)[0]", "-log(softmax(x)[0])",
        "cross_entropy(x, 0)", "-log(attention([[1]], x[:, None], [[1], [0]]))"}) {
    ExpectHessian(function, {3, 3}, {{0.25, -0.25}, {-0.25, 0.25}});
  }
}

TEST(StabilityTest, AQueryThatSeesNoKeyGivesZerosToEveryOrder) {
  for (const std::string mask : {"[[False]]", "[[-inf]]", "[False, True], causal=True"}) {
    const std::string layer = "attention(x[:1, None], x[:, None], x[:, None], " + mask + ")";
    EXPECT_TRUE(Gives("y = " + layer, "[[0.]]", {{"x", Doubles({1, 2})}}));
    ExpectSlopes(layer, {1, 2}, {0, 0});
    ExpectHessian(layer, {1, 2}, {{0, 0}, {0, 0}});
  }
}

TEST(StabilityTest, LargeArgumentsDontOverflow) {
  const Tensors x = {{"x", Doubles({-1000, 1000})}};
  EXPECT_TRUE(
      Gives("y = [softplus(x), log_sigmoid(x), sigmoid(x), silu(x), gelu(x), elu(x), "
            "softmax(x), log_softmax(x), logaddexp(x, 0), gelu(x, 'tanh')]",
            "[[0, 1e3], [-1e3, 0], [0, 1], [0, 1e3], [0, 1e3], [-1, 1e3], [0, 1], [-2e3, 0], "
            "[0, 1e3], [0, 1e3]]",
            x));
  EXPECT_TRUE(Gives("y = [logsumexp(x), cross_entropy(x, 0)]", "[1e3, 2e3]", x));
  ExpectSlopes("softplus(x) + sigmoid(x) + tanh(x) + silu(x) + gelu(x)", {-1000, 1000}, {0, 3});
  ExpectSlopes("cross_entropy(x, 0)", {-1000, 1000}, {-1, 1});
  ExpectSlopes("attention([[1]], x[:, None], x[:, None])", {-1000, 1000}, {0, 1});
  ExpectHessian("softplus(x) + log_sigmoid(x) + sigmoid(x) + silu(x) + gelu(x) + logsumexp(x)",
                {-1000, 1000}, {{0, 0}, {0, 0}});
  ExpectSlopes("gelu(x) + gelu(x, 'tanh')", {-1e200, 1e200}, {0, 2});
  ExpectHessian("gelu(x) + gelu(x, 'tanh')", {-1e200, 1e200}, {{0, 0}, {0, 0}});
}

TEST(StabilityTest, NormsSurviveSquaresThatDont) {
  for (const double scale : {1e200, 1e-200}) {
    const std::vector<double> x = {3 * scale, 4 * scale};
    EXPECT_TRUE(IsClose(Output("y = [norm(x), std(x)]", {{"x", Doubles(x)}}),
                        Doubles({5 * scale, 0.5 * scale}), Tolerance{.relative = 1e-12}));
    ExpectSlopes("norm(x)", x, {0.6, 0.8});
    ExpectSlopes("std(x)", x, {-0.5, 0.5});
  }
}

TEST(StabilityTest, NormalisationsSurviveSquaresThatOverflow) {
  for (const std::string x :
       {"x = array([-1e200, 7e200], float64)", "x = array([-1e20, 7e20], float32)"}) {
    EXPECT_TRUE(Gives(
        x + "\ny = round(100 * stack([rms_norm(x), layer_norm(x), group_norm(x[None], 1)[0]]))",
        "[[-20., 140], [-100, 100], [-100, 100]]"));
  }
  ExpectSlopes("rms_norm(1e200 * x)[0]", {1, 7}, {0.196, -0.028});
}

TEST(StabilityTest, MinusInfinityMasksAClass) {
  EXPECT_TRUE(
      Gives("y = [logsumexp(x[:1]), logsumexp(-x), *softmax(x), cross_entropy(x, [0., 1.])]",
            "[-inf, inf, 0, 1, 0]", {{"x", Doubles({-kInf, 2})}}));
  ExpectSlopes("logsumexp(x)", {-kInf, -kInf}, {0, 0});
  ExpectSlopes("cross_entropy(x, 1)", {-kInf, 0, 0}, {0, -0.5, 0.5});
  ExpectSlopes("cross_entropy(x, [0, 1., 0])", {-kInf, 0, 0}, {0, -0.5, 0.5});
  ExpectSlopes("log_softmax(x[None])[arange(1), [1]]", {-kInf, 0, 0}, {0, 0.5, -0.5});
}

TEST(StabilityTest, NanIsNotHidden) {
  EXPECT_TRUE(
      Gives("y = isnan([relu(x[0]), clip(x[0], 0, 1), clip(x[1], x[0], 9), maximum(1, x[0]), "
            "max(x), norm(x), std(x), logsumexp(x), softmax(x)[1], elu(x[0]), leaky_relu(x[0])])",
            "[True] * 11", {{"x", Doubles({std::nan(""), 2})}}));
}

TEST(ZeroTest, ProductsAndPowersHaveTheirTrueSlopes) {
  ExpectSlopes("prod(x)", {2, 0, 3}, {0, 6, 0});
  ExpectSlopes("prod(x)", {0, 0, 3}, {0, 0, 0});
  ExpectSlopes("prod(x)", {0, 0, 1e200, 1e200}, {0, 0, 0, 0});
  ExpectSlopes("x ** array([0, 1, 2, 3])", {0, 0, 0, 0}, {0, 1, 0, 0});
  ExpectSlopes("x ** 0 + x ** 1 + x ** 2 + x ** 3 + x ** 4 + x ** 5 + x ** 1.5", {0}, {1});
  ExpectSlopes("0 ** x", {2}, {0});
  ExpectSlopes("cumprod(x)", {2, 0, 3}, {1, 8, 0});
  ExpectSlopes("cumprod(x)", {0, 0, 3}, {1, 0, 0});
}

TEST(ZeroTest, ProductsAndPowersHaveTheirTrueSecondDerivatives) {
  for (const std::string product : {"prod(x)", "cumprod(x)[-1]", "einsum(',,', *x)"}) {
    ExpectHessian(product, {2, 0, 3}, {{0, 3, 0}, {3, 0, 2}, {0, 2, 0}});
    ExpectHessian(product, {0, 0, 3}, {{0, 3, 0}, {3, 0, 0}, {0, 0, 0}});
    ExpectHessian(product, {0, 0, 0}, {{0, 0, 0}, {0, 0, 0}, {0, 0, 0}});
  }
  ExpectHessian("x ** 0 + x ** 1 + x ** 2 + x ** 3 + x ** 4 + x ** 5 + x ** 2.5", {0}, {{2}});
  ExpectHessian("x ** array([0, 1, 2, 3])", {0}, {{2}});
}

TEST(RepeatedIndexTest, ReadsAndAddsSumTheirGradients) {
  ExpectSlopes("x[[2, -1, 0]] * [1, 10, 100]", {0, 0, 0}, {100, 0, 11});
  ExpectSlopes("take_along_axis(x, array([1, 1]), 0)", {0, 0}, {0, 2});
  ExpectSlopes("zeros(2).at[[1, 1, 0]].add(x) * [2, 3]", {0, 0, 0}, {3, 3, 2});
  ExpectSlopes("take(x, [-1, 1, -2])", {0, 0}, {1, 2});
  ExpectHessian("x[[1, -1, 0]] ** 2", {1, 2}, {{2, 0}, {0, 4}});
}

TEST(RepeatedIndexTest, OnlyTheLastWriteHasAGradient) {
  ExpectSlopes("x[:2].at[[1, -1]].set(x[2:]) * [2, 3]", {0, 0, 0, 0}, {2, 0, 0, 3});
}

TEST(IndexRangeTest, EveryFunctionCountsFromTheEndAndRefusesTheRest) {
  for (const std::string use :
       {"x[i]", "x[i[0]]", "x[None][arange(1), i]", "take(x, i)", "take_along_axis(x, i, 0)",
        "take_along_axis(x, tile(i, 2), 0)", "one_hot(i, 3)", "cross_entropy(x[None], i)",
        "x.at[i].set(9)", "x.at[i].add(9)", "x.at[i].max(9)", "x.at[i].min(-9)"}) {
    const auto at = [](double index) {
      return Tensors{{"x", Doubles({1, 2, 4})}, {"i", MakeVector(DType::kInt32, {index})}};
    };
    EXPECT_EQ(Output("y = " + use, at(-1)), Output("y = " + use, at(2))) << use;
    EXPECT_TRUE(Fails("y = " + use, "index 3 is out of range", at(3)));
    EXPECT_TRUE(Fails("y = " + use, "index -4 is out of range", at(-4)));
    EXPECT_TRUE(Fails("y = " + use, "at line 1, column", at(3)));
  }
}

TEST(StopGradientTest, CutsOnePathAndKeepsTheValue) {
  ExpectSlopes("x * stop_gradient(x)", {3}, {3});
  const Call call{.text = "loss = stop_gradient(x)", .tensors = {{"x", Doubles({3})}}, .by = {"x"}};
  EXPECT_EQ(RunOnReference(call).value().gradients.at("x"), std::nullopt);
}

struct Update {
  std::string expression;
  std::string value;
};

TEST(UpdateTest, WritesAsNumPysAssignmentDoes) {
  const Tensors tensors = {{"x", MakeTensor(DType::kFloat64, {2, 3}, {1, 2, 3, 4, 5, 6})},
                           {"u", Doubles({3.5, 0.5, 9})}};
  for (const Update& update : std::vector<Update>{
           {"x.at[1].set(u)", "[[1, 2, 3], [3.5, 0.5, 9]]"},
           {"x.at[0, -1].add(u[0])", "[[1, 2, 6.5], [4, 5, 6]]"},
           {"x.at[:, ::-2].set(u[:2])", "[[0.5, 2, 3.5], [0.5, 5, 3.5]]"},
           {"x.at[..., None, ::-1].max(u)", "[[9, 2, 3.5], [9, 5, 6]]"},
           {"x.at[:, 1:].min(u[0])", "[[1, 2, 3], [4, 3.5, 3.5]]"},
           {"x.at[:].set(u[None, None])", "[[3.5, 0.5, 9], [3.5, 0.5, 9]]"},
           {"x.at[2:].set(u)", "[[1., 2, 3], [4, 5, 6]]"},
           {"x.at[[0, 1, 0], [2, 0, -1]].set(u)", "[[1, 2, 9], [0.5, 5, 6]]"},
           {"x.at[1, [0, 0, 2]].add(u)", "[[1., 2, 3], [8, 5, 15]]"},
           {"x.at[:, [0, 0, 1]].max(u)", "[[3.5, 9, 3], [4, 9, 6]]"},
           {"x.at[[[0], [1]], [1, 1, 2]].min(u)", "[[1, 0.5, 3], [4, 0.5, 6]]"},
           {"x.at[x > 4.5].set(u[1])", "[[1, 2, 3], [4, 0.5, 0.5]]"},
           {"x.at[[False, True]].add(u)", "[[1, 2, 3], [7.5, 5.5, 15]]"},
           {"x.at[1:, u > 1].set(u[1])", "[[1, 2, 3], [0.5, 5, 0.5]]"},
       }) {
    const std::string text = "y = " + update.expression;
    EXPECT_TRUE(Gives(text, update.value, tensors));
    EXPECT_TRUE(MatchesFiniteDifferences(
        {.text = text, .tensors = tensors, .by = {"x", "u"}, .outputs = {"y"}}));
  }
}

TEST(StructureTest, PickingFromEachRowNeedsNoGather) {
  for (const std::string text : {"z[arange(4), a]", "z[range(4), a]", "z.T[a, arange(4)]",
                                 "take_along_axis(z, a[:, None], 1)", "cross_entropy(z, a)"}) {
    const Tensors tensors = {{"z", Counting({4, 5}, DType::kFloat32)}, {"a", Counting({4})}};
    const std::string nodes =
        Unroll({.text = "loss = " + text, .tensors = tensors}).value().graph->ToString();
    EXPECT_EQ(nodes.find("gather"), std::string::npos) << text << "\n" << nodes;
  }
}

}  // namespace
}  // namespace gradwire::test

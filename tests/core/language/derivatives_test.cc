// grad, hook and checkpoint.
#include <gmock/gmock.h>

#include "tests/core/language/evaluation.h"

namespace gradwire::test {
namespace {

using testing::ElementsAre;

Tensors X() { return {{"x", Doubles({1, 2})}}; }

TEST(GradTest, NestsToAnyOrder) {
  const std::string text = "def d(u): return grad(sum(u), x)\n";
  EXPECT_TRUE(Gives(text + "y = d(d(d(x ** 4)))", "[24.0, 48.0]", X()));
  EXPECT_TRUE(Gives(text + "y = d(d(d(x * x)))", "[0.0, 0.0]", X()));
  EXPECT_THAT(Slopes("grad(sum(x ** 3), x) ** 2", {1, 2}), ElementsAre(36, 288));
}

TEST(GradTest, TakesListsAndACotangent) {
  EXPECT_TRUE(Gives("a, b = split(x, 2); y = concat(grad(a * a * b, [a, b]))", "[4.0, 1.0]", X()));
  EXPECT_TRUE(Gives("y = grad(x * x, x, [1, 10])", "[2.0, 40.0]", X()));
}

TEST(GradTest, ByAnIntermediateValueCountsJustItsOwnUses) {
  EXPECT_TRUE(Gives("a = 2 * x; y = grad(sum(a + 2 * x), a)", "[1.0, 1.0]", X()));
  EXPECT_TRUE(
      Gives("a = x.reshape(1, 2); y = grad(sum(a.reshape(2) * x), a)", "[[1.0, 2.0]]", X()));
  EXPECT_TRUE(Gives("t = zeros(2); y = grad(sum(sin(t) * x + zeros(2)), t)", "[1.0, 2.0]", X()));
  EXPECT_TRUE(
      Gives("h = [x * 1, x * 1]; y = grad(sum(h[0] * h[1] ** 2), h[0])", "[1.0, 4.0]", X()));
  EXPECT_TRUE(Gives("y = stack([grad(v * v, v) for v in x])", "[2.0, 4.0]", X()));
}

TEST(GradTest, ReachesASixteenBitTableThroughAGather) {
  EXPECT_TRUE(Gives("y = grad(sum(x[[1, 1]]) + sum(x), x)", "[1.0, 3.0]",
                    {{"x", MakeVector(DType::kFloat16, {1, 2})}}));
}

TEST(GradTest, MistakesAreNamed) {
  EXPECT_TRUE(Fails("y = grad(x, x)", "grad(sum(y), x)", X()));
  EXPECT_TRUE(Fails("y = grad(sum(x), x > 0)", "expected a float tensor for x", X()));
  EXPECT_TRUE(Fails("y = grad(x[0] ** 2, x[0])", "give x a name", X()));
  EXPECT_TRUE(Fails("y = grad(x, x, ones(3))", "expected shape (2,) for cotangent", X()));
}

TEST(HookTest, ChangesTheCotangentOfItsOwnUsesAndNoValue) {
  EXPECT_TRUE(Gives("y = hook(x, lambda g: g / 0)", "[1.0, 2.0]", X()));
  EXPECT_THAT(Slopes("hook(x, negative) ** 2 + x", {1, 2}), ElementsAre(-1, -3));
  EXPECT_THAT(Slopes("hook(hook(x, lambda g: g * x), lambda g: clip(g, 0, 3)) ** 2", {1, 2}),
              ElementsAre(2, 6));
  EXPECT_THAT(Slopes("hook(x, lambda g: 5)", {1, 2}), ElementsAre(5, 5));
  EXPECT_THAT(Slopes("grad(sum(hook(x, lambda g: 3 * g) * x), x)", {1, 2}), ElementsAre(6, 6));
}

TEST(HookTest, MistakesAreNamed) {
  EXPECT_TRUE(Fails("y = hook(x, 2)", "expected a function for f", X()));
  EXPECT_TRUE(Fails("y = hook(x, lambda g: ones(3))", "shape (2,) for the result of f", X()));
}

// 50 layers in blocks of five, which are called through `wrap`.
Call Chain(const std::string& wrap, int64_t rows) {
  Random random(1);
  return {.text =
              "def block(h):\n"
              "  for i in range(5): h = tanh(h @ w)\n"
              "  return h\n"
              "h = x\n"
              "for i in range(10): h = " +
              wrap +
              "(block)(h)\n"
              "loss = sum(h * h)",
          .tensors = {{"x", random.Tensor(DType::kFloat64, {rows, 8})},
                      {"w", random.Tensor(DType::kFloat64, {8, 8})}},
          .by = {"x", "w"}};
}

TEST(CheckpointTest, CutsThePeakMemoryOfAChainThreefoldAndKeepsItsGradient) {
  const int64_t plain_bytes = CompileCall(Chain("", 4096))->arena_bytes;
  EXPECT_LE(3 * CompileCall(Chain("checkpoint", 4096))->arena_bytes, plain_bytes);
  EXPECT_TRUE(Agree(RunOnReference(Chain("checkpoint", 3)), RunOnReference(Chain("", 3))));
}

TEST(CheckpointTest, NestsAndKeepsRandomNumbersHooksAndSecondDerivatives) {
  const auto call = [](const std::string& wrap) {
    return Call{.text =
                    "def inner(a, n): return hook(dropout(sin(a), 0.5), lambda g: g * a) ** n\n"
                    "def outer(pair, k):\n"
                    "  a, b = pair\n"
                    "  return [" +
                    wrap +
                    "(inner)(a * b, n=k) * x, exp(a)]\n"
                    "u, v = " +
                    wrap +
                    "(outer)([x, cos(x)], 2)\n"
                    "loss = sum(u * v) + sum(grad(sum(u + v), x) ** 2)",
                .tensors = {{"x", Random(2).Tensor(DType::kFloat64, {20})}},
                .by = {"x"}};
  };
  ASSERT_TRUE(RunOnReference(call("")).ok());
  EXPECT_TRUE(Agree(RunOnReference(call("checkpoint")), RunOnReference(call(""))));
}

}  // namespace
}  // namespace gradwire::test

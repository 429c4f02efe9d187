// Products in our own loops.
#include <gmock/gmock.h>

#include <array>

#include "absl/algorithm/container.h"
#include "core/cpu/cpu_device.h"
#include "tests/core/cpu/targets.h"
#include "tests/support/checks.h"

namespace gradwire::cpu {
namespace {

GW_TEST_ON_EACH_TARGET(ProductTest);

test::Call CallOn(const std::string& text, const Shape& x, const Shape& w) {
  test::Random random(1);
  return {.text = absl::StrCat("loss = sum(sin(", text, "))"),
          .tensors = {{"x", random.Tensor(DType::kFloat32, x)},
                      {"w", random.Tensor(DType::kFloat32, w, -0.1, 0.1)}},
          .by = {"x", "w"}};
}

TEST_P(ProductTest, EveryTailOfATileAndOfABlockIsRight) {
  const auto device = OpenCpuDevice({.threads = 2});
  for (int64_t i = 0; i < 12; ++i) {
    const int64_t m = 43 + i;
    const int64_t k = i % 4 == 0 ? 385 + i : 1 + 3 * i;
    const int64_t n = i % 4 == 1 ? 257 + i : 2 + 7 * i;
    EXPECT_TRUE(test::MatchesReference(*device, CallOn("x[::-1] @ w", {m, k}, {k, n})));
    EXPECT_TRUE(
        test::MatchesReference(*device, CallOn("x.T[::-1] @ w[::2].T", {k, m}, {2 * n, k})));
  }
}

// The gradients are products with a transposed factor.
TEST_P(ProductTest, PlainMatricesAreRightOnEitherSideOfABlocksEdge) {
  int threads = 0;
  for (const Shape& mkn : {Shape{63, 257, 33}, Shape{64, 256, 256}, Shape{65, 515, 48},
                           Shape{101, 70, 273}, Shape{260, 17, 32}, Shape{74, 386, 7}}) {
    const auto device = OpenCpuDevice({.threads = 1 + threads++ % 3});
    const int64_t m = mkn[0];
    const int64_t k = mkn[1];
    const int64_t n = mkn[2];
    for (const test::Call& call :
         {CallOn("x @ w", {m, k}, {k, n}), CallOn("x[1:].T @ w[:, 2:].T", {k + 1, m}, {n, k + 2}),
          CallOn("x @ w", {m, k}, {2, k, n})}) {
      EXPECT_TRUE(test::MatchesReference(*device, call)) << ShapeToString(mkn);
    }
  }
}

TEST_P(ProductTest, TinyMatricesAreRightInLargeBatches) {
  const auto device = OpenCpuDevice({.threads = 3});
  for (int64_t i = 0; i < 20; ++i) {
    const auto [m, k, n] = std::array{1 + i % 4, 1 + i % 5, 4 - i % 3};
    for (const test::Call& call : {CallOn("x @ w", {9001, m, k}, {9001, k, n}),
                                   CallOn("conv(x, w, groups=2)", {1, 4, m + 1}, {2 * n, 2, 2})}) {
      EXPECT_TRUE(test::MatchesReference(*device, call)) << i;
    }
  }
}

// One image makes the threads' shares of its gradient overlap.
TEST_P(ProductTest, ConvolutionsAreRightOnAnyThreadCount) {
  for (const int threads : {1, 3, 8}) {
    const auto device = OpenCpuDevice({.threads = threads});
    for (const test::Call& call :
         {CallOn("conv(x, w, padding=1)", {1, 16, 24, 23}, {20, 16, 3, 3}),
          CallOn("conv(x, w, stride=2, dilation=(1, 2), groups=2)", {3, 12, 21, 30}, {36, 6, 3, 2}),
          CallOn("conv(x, w, padding=40)", {1, 5, 200}, {24, 5, 81}),
          CallOn("conv_transpose(x, w, stride=2)", {2, 20, 12, 11}, {20, 9, 4, 3})}) {
      EXPECT_TRUE(test::MatchesReference(*device, call)) << threads << " threads";
    }
  }
}

TEST(ProductPlanTest, AConvolutionAndItsGradientsStoreNoPatches) {
  const test::Call call = CallOn("conv(x, w, padding=3)", {4, 32, 64, 64}, {32, 32, 7, 7});
  const Plan plan = test::CompileCall(call, OpenCpuDevice()->compile_options()).value();
  EXPECT_LT(plan.arena_bytes, 5 * call.tensors.at("x").type.size_bytes());
}

TEST(ProductPlanTest, TheGradientOfATransposedWeightNeedsNoCopy) {
  const Plan plan = test::CompileCall(CallOn("x @ w.T", {8, 300}, {200, 300})).value();
  const auto is_kernel = [](const Step& step) { return std::holds_alternative<Kernel>(step); };
  EXPECT_EQ(absl::c_count_if(plan.steps, is_kernel), 1) << plan;
}

}  // namespace
}  // namespace gradwire::cpu

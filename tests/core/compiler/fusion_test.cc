// The structure of plans. tests/core/backends checks their values.
#include <gtest/gtest.h>

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "core/compiler/schedule.h"
#include "tests/support/checks.h"

namespace gradwire::test {
namespace {

using enum DType;

constexpr int64_t kRows = 512;
constexpr int64_t kColumns = 129;
constexpr int64_t kMatrixBytes = kRows * kColumns * 4;

Plan PlanOf(const std::string& text, std::vector<std::string> by = {}) {
  const HostTensor matrix{{kFloat32, {kRows, kColumns}}};
  return CompileCall({.text = text,
                      .tensors = {{"x", matrix},
                                  {"y", matrix},
                                  {"w", {{kFloat32, {kColumns, kColumns}}}},
                                  {"column", {{kFloat32, {kColumns}}}},
                                  {"row", {{kFloat32, {kRows}}}},
                                  {"i", {{kInt64, {kRows}}}}},
                      .by = std::move(by)})
      .value();
}

// The kernels that visit at least a whole matrix.
int64_t LargeKernels(const Plan& plan) {
  return std::count_if(plan.steps.begin(), plan.steps.end(), [](const Step& step) {
    const auto* kernel = std::get_if<Kernel>(&step);
    return kernel != nullptr && kernel->rows() * kernel->columns() >= kRows * kColumns;
  });
}

constexpr const char* kTwentyOperations = R"(
def huber(d):
    return where(abs(d) < 1, 0.5 * d * d, abs(d) - 0.5)
h = tanh(huber(x - y) * exp(column) + 1)
h = sigmoid(h * h - y) / (2 + cos(h))
loss = sqrt(abs(h) + 1) * log1p(x * x)
)";

TEST(FusionTest, TwentyOperationsWithAUserFunctionAreOneKernel) {
  const Plan plan = PlanOf(kTwentyOperations);
  EXPECT_EQ(plan.steps.size(), 1) << plan;
  EXPECT_EQ(plan.arena_bytes, 0);
}

TEST(FusionTest, TheirGradientJoinsThatKernel) {
  const Plan plan = PlanOf(absl::StrCat(kTwentyOperations, "loss = sum(loss)"), {"x", "y"});
  EXPECT_EQ(plan.steps.size(), 1) << plan;
}

TEST(FusionTest, SoftmaxAndNormalisationAreOneKernelEach) {
  for (const char* text : {"loss = softmax(x + column)", "loss = sum((x - y) ** 2, axis=1)",
                           "loss = (x - mean(x, 1, keepdims=True)) / std(x, 1, keepdims=True)"}) {
    const Plan plan = PlanOf(text);
    EXPECT_EQ(plan.steps.size(), 1) << plan;
  }
}

TEST(FusionTest, ARepeatedVarianceIsNeverStoredAndBothPassesShareOneSweep) {
  const Plan plan = PlanOf(
      "v = repeat((softplus(column) + 1e-3)[None, :], len(x), axis=0)\n"
      "loss = mean((y - tanh(x)) ** 2 / v + log(v))",
      {"x", "column"});
  EXPECT_EQ(LargeKernels(plan), 1) << plan;
  EXPECT_LT(plan.arena_bytes, kMatrixBytes / 10);
}

TEST(FusionTest, TheGradientOfTheActionTakenIsOneRowKernel) {
  const Plan plan = PlanOf("loss = -mean(log_softmax(x)[arange(len(x)), i] * row)", {"x"});
  EXPECT_EQ(LargeKernels(plan), 1) << plan;
  EXPECT_LT(plan.arena_bytes, kMatrixBytes / 10);
}

TEST(FusionTest, PickingFromEachRowReadsOnlyWhatIsPicked) {
  const Plan plan = PlanOf("loss = tanh(x + column)[arange(len(x)), i]");
  EXPECT_EQ(LargeKernels(plan), 0) << plan;
}

TEST(FusionTest, ALayerNeedsOneKernelInEachDirectionAndNoTransposedCopy) {
  const Plan plan = PlanOf("loss = sum((relu(x @ w + column) @ w) ** 2)", {"w", "column"});
  EXPECT_EQ(LargeKernels(plan), 3) << plan;
}

TEST(FusionTest, GradientsOfManySlicesCostTheirOwnSize) {
  const Plan plan = PlanOf("loss = 0\nfor t in range(len(x)): loss += sum(x[t] ** 2)", {"x"});
  EXPECT_EQ(LargeKernels(plan), 0) << plan;
}

TEST(FusionTest, GradientsOfSeveralGathersShareOneBuffer) {
  const Plan plan = PlanOf("loss = sum(x[i[:3]] ** 2) + sum(x[i[3:7]]) * sum(x[i[7:9]])", {"x"});
  EXPECT_EQ(LargeKernels(plan), 1) << plan;
  EXPECT_LT(plan.arena_bytes, kMatrixBytes / 10);
}

TEST(MemoryPlanTest, TemporariesThatAreNeverAliveTogetherShareSpace) {
  const Plan plan = PlanOf("for _ in range(50): x = tanh(x @ w)\nloss = x");
  EXPECT_EQ(plan.arena_bytes, 2 * kMatrixBytes) << plan;
}

Call Chain(int operations) {
  return {.text = absl::StrCat("h = x\nfor _ in range(", operations / 2,
                               "): h = sin(h) * 1.0001\nloss = sum(h)"),
          .tensors = {{"x", MakeVector(kFloat64, {0.3, -0.02, 0})}},
          .by = {"x"}};
}

TEST(ScaleTest, TenTimesTheChainIsTenTimesThePlan) {
  const Plan small = CompileCall(Chain(5'000)).value();
  const Plan large = CompileCall(Chain(50'000)).value();
  EXPECT_LE(large.footprint_bytes(), 11 * small.footprint_bytes());
  EXPECT_LE(large.steps.size(), 11 * small.steps.size());
}

int64_t ArenaOfAttention(const std::string& loss, int64_t positions) {
  const HostTensor heads{{kFloat32, {4, positions, 64}}};
  return CompileCall({.text = "loss = " + loss,
                      .tensors = {{"q", heads}, {"k", heads}, {"v", heads}},
                      .by = {"q", "k", "v"}})
      .value()
      .arena_bytes;
}

TEST(FusionTest, AttentionsMemoryGrowsInStepWithThePositions) {
  for (const char* loss :
       {"sum(attention(q, k, v) ** 2)", "sum(attention(q, k, v, causal=True) ** 2)",
        "mean(attention(q, k, v))"}) {
    EXPECT_LE(ArenaOfAttention(loss, 16'384), 5 * ArenaOfAttention(loss, 4096)) << loss;
    EXPECT_LT(ArenaOfAttention(loss, 4096), 4 * 4096 * 4096 * 4 / 3) << loss;
  }
}

TEST(FusionTest, ASharedWeightsGradientDoesNotKeepEachOfItsTerms) {
  const HostTensor weight{{kFloat32, {512, 512}}};
  const Plan plan = CompileCall({.text = "for _ in range(40): x = tanh(x @ w)\nloss = sum(x)",
                                 .tensors = {{"x", {{kFloat32, {2, 512}}}}, {"w", weight}},
                                 .by = {"w"}})
                        .value();
  EXPECT_LT(plan.arena_bytes, 5 * weight.type.size_bytes());
}

TEST(FusionTest, OneRowsGradientByATransposedWeightIsWrittenInItsOwnOrder) {
  EXPECT_LT(PlanOf("loss = sum(tanh(column[None] @ x.T))", {"x"}).arena_bytes, kMatrixBytes / 4);
}

TEST(FusionTest, ADepthwiseConvolutionStoresNothingForEachTap) {
  for (int size = 2; size <= 7; ++size) {
    const Plan plan = PlanOf(
        absl::StrCat("loss = mean(conv(x[None], w[None, None, :", size, ", :", size, "]) ** 2)"),
        {"x", "w"});
    EXPECT_LT(plan.arena_bytes, 8 * kMatrixBytes) << size;
  }
}

TEST(FusionTest, ARolledOuterProductIsNotStored) {
  const Plan plan =
      PlanOf("m = row[:, None] @ column[None]\nloss = x * roll(m, 1, 0) + roll(m, 1, 1)");
  EXPECT_EQ(LargeKernels(plan), 1) << plan;
}

int64_t StepsThatReadAnInputMatrix(const Plan& plan) {
  const auto is_one = [&](int buffer) {
    const PlanBuffer& it = plan.buffers[buffer];
    return it.kind == PlanBuffer::Kind::kInput && it.size_bytes == kMatrixBytes;
  };
  return absl::c_count_if(
      plan.steps, [&](const Step& step) { return absl::c_any_of(UsesOf(step).read, is_one); });
}

TEST(FusionTest, AStencilIsComputedOnceForAllItsGradientsPieces) {
  const Plan plan = PlanOf("loss = sum(avg_pool(x[None, None], 3, 1) ** 2)", {"x"});
  EXPECT_EQ(StepsThatReadAnInputMatrix(plan), 1) << plan;
}

TEST(FusionTest, BothPassesShareTheCopyOfAStridedFactor) {
  const Plan plan = PlanOf("loss = sum(sin(x[:, ::2] @ w[:65]))", {"w"});
  EXPECT_EQ(StepsThatReadAnInputMatrix(plan), 1) << plan;
}

TEST(FusionTest, ANormalisedValueIsComputedAgainFromItsRowsStatistics) {
  const Plan plan = PlanOf("loss = sum(layer_norm(x, column) @ w * y)", {"x", "column"});
  EXPECT_LT(plan.arena_bytes, 5 * kMatrixBytes / 2) << plan;
}

}  // namespace
}  // namespace gradwire::test

// Whole programs, on each device.
#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "tests/core/backends/devices.h"
#include "tests/support/cases.h"
#include "tests/support/random_graph.h"

namespace gradwire::test {
namespace {

using enum DType;

TEST_P(DeviceTest, AnswersTheKnownCases) {
  for (const Case& which : GradientCases()) {
    EXPECT_TRUE(which.IsAnsweredBy(RunOnDevice(device(), which.call))) << which.name;
  }
}

TEST_P(DeviceTest, SmallRandomGraphsMatchTheReference) {
  const int count = GetParam() == "cpu" ? 1500 : 60;
  for (int seed = 0; seed < count; ++seed) {
    EXPECT_TRUE(MatchesReference(device(), RandomGraph(seed, {.operations = 4 + seed % 16})))
        << "seed " << seed;
  }
}

TEST_P(DeviceTest, RandomGraphsOfManyBlocksMatchTheReference) {
  const int count = GetParam() == "cpu" ? 150 : 20;
  for (int seed = 0; seed < count; ++seed) {
    EXPECT_TRUE(MatchesReference(device(), RandomGraph(seed, {.max_elements = 30'000})))
        << "seed " << seed;
  }
}

// Each layer keeps the four axes, whose order in memory the compiler is free to choose.
TEST_P(DeviceTest, RandomChainsOfImageLayersMatchTheReference) {
  const std::vector<std::string> layers = {"conv(y[:, :3], w, padding=1)",
                                           "transpose(y, (0, 3, 1, 2))",
                                           "transpose(y, (0, 2, 3, 1))",
                                           "sin(y) * y[:, ::-1]",
                                           "y - mean(y * y, axis=(0, 2, 3), keepdims=True)",
                                           "softmax(y, axis=1)",
                                           "concat([y, cos(y)], axis=1)",
                                           "pad(concat([y[:, :2], 2 * y], axis=1), 1)[1:-1]",
                                           "repeat(y, 2, axis=2)",
                                           "avg_pool(y, 3, stride=1, padding=1)",
                                           "avg_pool(y, 4, stride=1, padding=2)",
                                           "y + sum(stack([y, y[::-1]], axis=2), axis=2)",
                                           "y * sin(arange(y.size).reshape(y.shape))",
                                           "y.reshape(2, y.shape[3], y.shape[1], -1)",
                                           "y @ swapaxes(y, 2, 3) / 8"};
  for (int seed = 0; seed < (GetParam() == "cpu" ? 150 : 6); ++seed) {
    Random random(seed);
    Call call = {.text = "y = x\n",
                 .tensors = {{"x", random.Tensor(kFloat32, {2, 5, 6, 7})},
                             {"w", random.Tensor(kFloat32, {4, 3, 3, 3}, -0.3, 0.3)}},
                 .by = {"x", "w"}};
    for (int i = 0; i < 5; ++i) call.text += "y = " + random.Pick(layers) + "\n";
    call.text += "loss = sum(y * y)";
    EXPECT_TRUE(MatchesReference(device(), call)) << "seed " << seed;
  }
}

TEST_P(DeviceTest, RandomGraphsInBatchesMatchTheReference) {
  const int count = GetParam() == "cpu" ? 1500 : 30;
  for (int seed = 0; seed < count; ++seed) {
    const int64_t max_elements = seed % 10 == 0 ? 30'000 : seed % 10 == 1 ? 1 : 200;
    Call call = RandomGraph(seed, {.operations = 4 + seed % 16, .max_elements = max_elements});
    call.batches_kernels = true;
    EXPECT_TRUE(MatchesReference(device(), call)) << "seed " << seed;
  }
}

TEST_P(DeviceTest, TheSameCallGivesTheSameBits) {
  Random random(1);
  const Call call{.text = "loss = sum(tanh(table[ids] * w) * dropout(w, 0.5))",
                  .tensors = {{"table", random.Tensor(kFloat32, {7, 33})},
                              {"ids", random.Tensor(kInt64, {1500}, -7, 6)},
                              {"w", random.Tensor(kFloat32, {33})}},
                  .by = {"table", "w"},
                  .seed = 5};
  const auto first = RunOnDevice(device(), call, {.deterministic = true});
  ASSERT_TRUE(Agree(first, RunOnReference(call)));
  for (int repeat = 0; repeat < 3; ++repeat) {
    const auto again = RunOnDevice(device(), call, {.deterministic = true});
    ASSERT_TRUE(again.ok()) << again.status();
    EXPECT_EQ(again->outputs, first->outputs);
    EXPECT_EQ(again->gradients, first->gradients);
  }
}

TEST_P(DeviceTest, AnIndexOutOfRangeIsNamedAndTheNextCallWorks) {
  for (const char* text : {"loss = sum(x[i])", "loss = sum(x.at[i].add(1))",
                           "loss = sum(x.at[i].set(0))", "loss = cross_entropy(z, i)"}) {
    std::vector<double> indices(3000, 1);
    Random random(2);
    Call call{.text = text,
              .tensors = {{"x", random.Tensor(kFloat32, {5})},
                          {"z", random.Tensor(kFloat32, {3000, 5})}}};
    for (const int64_t bad : {int64_t{5}, int64_t{-6}, int64_t{1} << 50}) {
      indices.back() = static_cast<double>(bad);
      call.tensors["i"] = MakeVector(kInt64, indices);
      const absl::Status status = RunOnDevice(device(), call).status();
      EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument) << text;
      EXPECT_THAT(std::string(status.message()),
                  testing::AllOf(testing::HasSubstr("index " + std::to_string(bad)),
                                 testing::HasSubstr("[2999]"), testing::HasSubstr("line 1")));
    }
    indices.back() = 4;
    call.tensors["i"] = MakeVector(kInt64, indices);
    EXPECT_TRUE(MatchesReference(device(), call));
  }
}

TEST_P(DeviceTest, AMaximumFindsItselfWhenItsOperandIsComputedTwice) {
  // The backward kernel computes x * a + b afresh, and compares it with the stored maximum.
  Random random(3);
  EXPECT_TRUE(
      MatchesReference(device(), {.text = "loss = sum(max(x * a + b, axis=0)) + max(x * a + b)",
                                  .tensors = {{"x", random.Tensor(kFloat32, {50, 37})},
                                              {"a", random.Tensor(kFloat32, {37})},
                                              {"b", random.Tensor(kFloat32, {37})}},
                                  .by = {"x", "a", "b"}}));
}

TEST_P(DeviceTest, LongSumsDoNotStall) {
  for (const DType dtype : {kFloat16, kBFloat16, kFloat32}) {
    const auto outcome = RunOnDevice(
        device(),
        {.text = "x = tile(x, (150, 1))\nall = mean(x)\ncolumns = mean(x, axis=0)",
         .tensors = {{"x", MakeTensor(dtype, {1000, 2}, std::vector<double>(2000, 0.75))}},
         .outputs = {"all", "columns"}});
    ASSERT_TRUE(outcome.ok()) << outcome.status();
    EXPECT_TRUE(IsClose(outcome->outputs.at("all"), MakeTensor(dtype, {}, {0.75})));
    EXPECT_TRUE(IsClose(outcome->outputs.at("columns"), MakeVector(dtype, {0.75, 0.75})));
  }
}

TEST_P(DeviceTest, ANormsGradientFitsAtAnyMagnitude) {
  for (const auto& [size, factor] :
       {std::pair{0x1p-140, 1.0}, {0x1p-90, 0x1p-70}, {0x1p90, 0x1p70}}) {
    const auto outcome =
        RunOnDevice(device(), {.text = "loss = norm(x) * factor",
                               .tensors = {{"x", MakeVector(kFloat32, {3 * size, 4 * size})},
                                           {"factor", MakeTensor(kFloat32, {}, {factor})}},
                               .by = {"x"}});
    ASSERT_TRUE(outcome.ok()) << outcome.status();
    EXPECT_TRUE(IsClose(outcome->gradients.at("x").value(),
                        MakeVector(kFloat32, {0.6 * factor, 0.8 * factor}),
                        Tolerance{.relative = 1e-5}));
  }
}

TEST_P(DeviceTest, AKernelOfManyLongFunctionsMatchesTheReference) {
  Random random(5);
  for (const DType dtype : {kFloat32, kFloat64}) {
    EXPECT_TRUE(MatchesReference(
        device(), {.text = "for _ in range(60): x = sin(x) + 0.01 * atan2(x, 2)\nloss = sum(x)",
                   .tensors = {{"x", random.Tensor(dtype, {300})}},
                   .by = {"x"}}));
  }
}

TEST_P(DeviceTest, DividingByASubnormalKeepsAGradientThatFits) {
  // As in the entropy of a softmax with a very unlikely class.
  const double tiny = 0x1p-140;
  for (const auto& [text, slope] : std::vector<std::pair<std::string, double>>{
           {"loss = sum(p * log(p))", std::log(tiny) + 1},
           {"loss = sum(p * log2(p))", -140 + std::numbers::log2e},
           {"loss = sum(stop_gradient(p) * (p / stop_gradient(p)))", 1}}) {
    const auto outcome = RunOnDevice(
        device(), {.text = text, .tensors = {{"p", MakeVector(kFloat32, {tiny})}}, .by = {"p"}});
    ASSERT_TRUE(outcome.ok()) << outcome.status();
    EXPECT_TRUE(IsClose(*outcome->gradients.at("p"), MakeVector(kFloat32, {slope}))) << text;
  }
}

TEST_P(DeviceTest, AChainOf100000OperationsDifferentiates) {
  EXPECT_TRUE(MatchesReference(device(),
                               {.text = "for _ in range(50000): x = sin(x) * 1.0001\nloss = sum(x)",
                                .tensors = {{"x", MakeVector(kFloat64, {0.3, -0.02, 0})}},
                                .by = {"x"}}));
}

TEST_P(DeviceTest, TrafficDoesNotGrowWithSize) {
  const auto stats_at = [&](const char* text, int64_t rows) {
    Random random(4);
    const auto outcome =
        RunOnDevice(device(), {.text = text,
                               .tensors = {{"x", random.Tensor(kFloat32, {rows, 12})},
                                           {"w", random.Tensor(kFloat32, {12, 5})},
                                           {"s", random.Tensor(kFloat32, {5})},
                                           {"i", random.Tensor(kInt64, {rows}, 0, 4)}},
                               .by = {"w"}});
    EXPECT_TRUE(outcome.ok()) << outcome.status();
    const CallStats stats = outcome.ok() ? outcome->stats : CallStats{};
    return std::vector{stats.launches, stats.transfers, stats.host_waits};
  };
  for (const char* text : {"loss = sum(x @ w + repeat((w[0] * s)[None, :], len(x), axis=0))",
                           "loss = (x @ w)[0, 0]", "loss = cross_entropy(x @ w + s, i)",
                           "loss = sum(w.at[i, i].set(x[:, 0]) ** 2)", "loss = sum(w[i] * s)"}) {
    EXPECT_EQ(stats_at(text, 7), stats_at(text, 5003)) << text;
  }
}

}  // namespace
}  // namespace gradwire::test

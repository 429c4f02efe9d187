#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <string>
#include <thread>
#include <vector>

#include "core/cpu/cpu_device.h"
#include "tests/support/checks.h"

namespace gradwire {
namespace {

using test::Call;
using test::MatchesReference;
using test::RunOnDevice;
using testing::HasSubstr;

// Has a matrix product, a scatter and all three kinds of reduction, each in several parts.
Call Classifier(int64_t batch) {
  test::Random random(1);
  return {.text = "loss = cross_entropy(tanh(table[ids]) @ w + b, labels)",
          .tensors = {{"table", random.Tensor(DType::kFloat32, {50, 520})},
                      {"ids", random.Tensor(DType::kInt64, {batch}, 0, 49)},
                      {"w", random.Tensor(DType::kFloat32, {520, 70}, -0.1, 0.1)},
                      {"b", random.Tensor(DType::kFloat32, {70})},
                      {"labels", random.Tensor(DType::kInt64, {batch}, 0, 69)}},
          .by = {"table", "w", "b"}};
}

TEST(CpuDeviceTest, AnyThreadCountIsRight) {
  for (const int threads : {1, 2, 5, 16}) {
    EXPECT_TRUE(MatchesReference(*OpenCpuDevice({.threads = threads}), Classifier(301)));
  }
}

TEST(CpuDeviceTest, ConcurrentCallsAllGetTheSameBits) {
  const auto device = OpenCpuDevice({.threads = 4});
  for (const Call& call : {Classifier(2), Classifier(1500)}) {
    const test::Outcome first = RunOnDevice(*OpenCpuDevice({.threads = 4}), call).value();
    std::vector<std::jthread> callers(6);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        const test::Outcome again = RunOnDevice(*device, call).value();
        EXPECT_EQ(again.outputs, first.outputs);
        EXPECT_EQ(again.gradients, first.gradients);
      });
    }
  }
}

TEST(CpuDeviceTest, ProductsAreRightInEveryLayoutAndSplit) {
  const auto device = OpenCpuDevice({.threads = 6});
  test::Random random(1);
  // Batch, m, k and n.
  for (const Shape& size :
       {Shape{1, 1, 1, 1}, Shape{1, 131, 67, 149}, Shape{1, 2001, 300, 1}, Shape{1, 1, 300, 2001},
        Shape{1, 3, 40'001, 2}, Shape{4, 70, 50, 90}, Shape{101, 17, 9, 33}}) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      EXPECT_TRUE(MatchesReference(
          *device, {.text = "y = a @ b",
                    .tensors = {{"a", random.Tensor(dtype, {size[0], size[1], size[2]}, 0, 1)},
                                {"b", random.Tensor(dtype, {size[0], size[2], size[3]}, 0, 1)}},
                    .by = {"a", "b"},
                    .outputs = {"y"},
                    .cotangent = random.Tensor(dtype, {size[0], size[1], size[3]}, 0, 1)}));
    }
  }
}

TEST(CpuDeviceTest, LongFloat32SumsDoNotStall) {
  // Past 2^24, a float32 total no longer grows by adding 1.
  constexpr double kCount = 50'000'000;
  const Call call{.text =
                      "z = abs(x + (arange(50000000) < 0)[:, None])\n"
                      "total = sum(z); columns = sum(z, axis=0); rows = sum(z.T, axis=1)",
                  .tensors = {{"x", test::MakeVector(DType::kFloat32, {1, 1})}},
                  .outputs = {"total", "columns", "rows"}};
  const test::Outcome outcome = RunOnDevice(*OpenCpuDevice({.threads = 1}), call).value();
  EXPECT_THAT(outcome.outputs.at("total").ToDoubles(), testing::ElementsAre(2 * kCount));
  EXPECT_THAT(outcome.outputs.at("columns").ToDoubles(), testing::ElementsAre(kCount, kCount));
  EXPECT_THAT(outcome.outputs.at("rows").ToDoubles(), testing::ElementsAre(kCount, kCount));
}

TEST(CpuDeviceTest, OneNanWinsAMaximumWhereverItLies) {
  const auto device = OpenCpuDevice({.threads = 2});
  for (const int position : {0, 17, 127, 1024, 2999}) {
    std::vector<double> x(3000);
    x[position] = std::nan("");
    EXPECT_TRUE(MatchesReference(
        *device, {.text = "t = max(x); r = max(x.reshape(-1, 3), 1); c = min(x.reshape(-1, 3), 0)",
                  .tensors = {{"x", test::MakeVector(DType::kFloat32, x)}},
                  .outputs = {"t", "r", "c"}}));
  }
}

TEST(CpuDeviceTest, TheFirstBadIndexIsTheOneReported) {
  std::vector<double> indices(200'000);
  indices[61'234] = -77;
  indices[61'235] = indices[199'999] = 88;
  const Call call{.text = "y = x[i]",
                  .tensors = {{"x", test::MakeVector(DType::kFloat32, {1, 2, 3})},
                              {"i", test::MakeVector(DType::kInt64, indices)}},
                  .outputs = {"y"}};
  const absl::Status status = RunOnDevice(*OpenCpuDevice({.threads = 4}), call).status();
  EXPECT_TRUE(absl::IsInvalidArgument(status));
  EXPECT_THAT(std::string(status.message()), testing::AllOf(HasSubstr("-77"), HasSubstr("61234")));
}

TEST(CpuDeviceTest, LaunchesAreStepsAndNothingIsTransferred) {
  const test::Outcome outcome = RunOnDevice(*OpenCpuDevice(), Classifier(301)).value();
  EXPECT_EQ(outcome.stats.launches, std::ssize(outcome.plan.steps));
  EXPECT_EQ(outcome.stats.transfers, 0);
  EXPECT_EQ(outcome.stats.host_waits, 0);
  EXPECT_GT(outcome.stats.compute_seconds, 0);
}

TEST(CpuDeviceTest, AWarmCallTakesNoMemoryFromTheSystem) {
  const auto device = OpenCpuDevice();
  ASSERT_TRUE(RunOnDevice(*device, Classifier(1500)).ok());
  const int64_t allocations = device->memory_usage().system_allocations;
  ASSERT_TRUE(RunOnDevice(*device, Classifier(1500)).ok());
  EXPECT_EQ(device->memory_usage().system_allocations, allocations);
}

TEST(CpuDeviceTest, PastTheMemoryLimitACallFailsAlone) {
  const auto device = OpenCpuDevice({.memory_limit_bytes = 2 << 20});
  EXPECT_TRUE(absl::IsResourceExhausted(RunOnDevice(*device, Classifier(1500)).status()));
  const std::string bytes(3 << 20, 'x');
  CallStats stats;
  EXPECT_TRUE(absl::IsResourceExhausted(device->Upload({"small", bytes}, stats).status()));
  EXPECT_EQ(device->memory_usage().used_bytes, 0);
  EXPECT_TRUE(MatchesReference(*device, Classifier(2)));
}

TEST(CpuDeviceTest, TheDefaultLimitRefusesMoreThanAnyMachineHas) {
  const Call call{.text = "y = ones((1000000, 1000000))", .outputs = {"y"}};
  EXPECT_TRUE(absl::IsResourceExhausted(RunOnDevice(*OpenCpuDevice(), call).status()));
}

}  // namespace
}  // namespace gradwire

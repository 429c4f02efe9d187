// What the real NVRTC and ptxas make of generated kernels. Nothing here runs them.
#include <gmock/gmock.h>

#include "core/cuda/launch.h"
#include "core/cuda/nvrtc.h"
#include "tests/support/harness.h"

namespace gradwire::test {
namespace {

using enum DType;
using testing::HasSubstr;
using testing::Not;

std::vector<std::string> SourcesOf(const std::string& text, const TensorType& x,
                                   bool with_gradient = false) {
  const Call call{
      .text = text,
      .tensors = {{"x", {x}},
                  {"t", {x}},
                  {"w", {{x.dtype, {x.shape.back()}}}},
                  {"i", {{kInt64, {x.shape.front()}}}}},
      .by = with_gradient ? std::vector<std::string>{"x", "w"} : std::vector<std::string>{}};
  const Plan plan = CompileCall(call).value();
  std::vector<std::string> sources;
  for (const Step& step : plan.steps) {
    const auto generated = cuda::GenerateLaunches(
        std::get<Kernel>(step), {.multiprocessors = 132, .max_32_bit_offset = 1 << 30});
    for (const cuda::Launch& launch : generated.launches) sources.push_back(launch.source);
  }
  return sources;
}

std::string PtxOf(const std::string& text, const TensorType& x) {
  return cuda::CompileKernels(SourcesOf(text, x), {.architecture = 90, .keep_ptx = true})
      .value()
      .ptx;
}

TEST(CodegenTest, ContiguousAccessesAre128BitsWideInEveryFloatType) {
  for (const DType dtype : {kFloat16, kBFloat16, kFloat32, kFloat64}) {
    const std::string ptx = PtxOf("loss = x * t + w", {dtype, {64, 256}});
    EXPECT_THAT(ptx, testing::ContainsRegex(R"(ld\.global\.nc\.(v4\..32|v2\..64))"));
    EXPECT_THAT(ptx, testing::ContainsRegex(R"(st\.global\.(v4\..32|v2\..64))"));
  }
}

TEST(CodegenTest, RowsAreReducedByShuffles) {
  const std::string ptx = PtxOf("loss = softmax(x)", {kFloat32, {64, 128}});
  EXPECT_THAT(ptx, HasSubstr("shfl.sync"));
  EXPECT_THAT(ptx, Not(HasSubstr("bar.sync")));
}

TEST(CodegenTest, IndexChecksNeverTrap) {
  const std::string ptx = PtxOf("loss = x[i]", {kFloat32, {64, 128}});
  EXPECT_THAT(ptx, HasSubstr("atom."));
  EXPECT_THAT(ptx, Not(HasSubstr("trap;")));
}

TEST(CodegenTest, OffsetsAre64BitsOnlyWhereSizesNeedIt) {
  const std::string text = "loss = x * w";
  EXPECT_THAT(SourcesOf(text, {kFloat32, {1 << 10, 1 << 12}})[0], HasSubstr("using I = int"));
  EXPECT_THAT(SourcesOf(text, {kFloat32, {1 << 20, 1 << 12}})[0], HasSubstr("using I = i64"));
}

TEST(CodegenTest, ANewBatchSizeNeedsNoNewKernel) {
  const std::string text = "loss = cross_entropy(x * w, i) + mean((x - t) ** 2)";
  EXPECT_EQ(SourcesOf(text, {kFloat32, {37, 100}}, true),
            SourcesOf(text, {kFloat32, {50'001, 100}}, true));
}

TEST(CodegenTest, KernelsDoNotSpillOnAnyArchitecture) {
  std::vector<std::string> sources;
  const auto add = [&](const std::string& text, const TensorType& x) {
    for (std::string& source : SourcesOf(text, x, true)) sources.push_back(std::move(source));
  };
  const std::string normalised =
      "y = (x - mean(x, axis=1, keepdims=True)) / std(x, axis=1, keepdims=True)\n"
      "loss = cross_entropy(gelu(y * w) + t, i)";
  add(normalised, {kFloat32, {4096, 1024}});
  add(normalised, {kBFloat16, {4096, 50'000}});
  add(normalised, {kFloat64, {1 << 22, 1024}});
  add("v = softplus(w) + 1e-3\nloss = mean((t - tanh(x)) ** 2 / v + log(v))",
      {kFloat32, {4096, 1024}});
  add("loss = sum(x[i].at[i].max(t) * w * normal(x.shape))", {kFloat32, {4096, 128}});
  add("loss = sum(lgamma(x) ** t + atan2(x, w) % t)", {kFloat64, {4096, 128}});
  add("for _ in range(40): x = tanh(x) * t\nloss = sum(x * w)", {kFloat32, {4096, 128}});

  for (const int architecture : {80, 90, 100}) {
    const auto compiled = cuda::CompileKernels(
        sources, {.architecture = architecture,
                  .extra_flags = {"--ptxas-options=-warn-spills", "--ptxas-options=-Werror"}});
    EXPECT_TRUE(compiled.ok()) << "sm_" << architecture << ": " << compiled.status();
  }
}

}  // namespace
}  // namespace gradwire::test

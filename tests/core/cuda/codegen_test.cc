// What the real NVRTC and ptxas make of generated kernels. Nothing here runs them.
#include <gmock/gmock.h>

#include "core/cuda/batch.h"
#include "core/cuda/launch.h"
#include "core/cuda/nvrtc.h"
#include "tests/support/harness.h"
#include "tests/support/set_graphs.h"

namespace gradwire::test {
namespace {

using enum DType;
using testing::HasSubstr;
using testing::Not;

std::vector<std::string> SourcesOf(const Plan& plan) {
  const cuda::CodegenOptions options{.multiprocessors = 132, .max_32_bit_offset = 1 << 30};
  std::vector<std::string> sources;
  std::vector<cuda::Parameter> table;
  for (const Step& step : plan.steps) {
    const auto* batch = std::get_if<KernelBatch>(&step);
    const auto generated = batch != nullptr
                               ? cuda::GenerateLaunches(*batch, options, table)
                               : cuda::GenerateLaunches(std::get<Kernel>(step), options);
    for (const cuda::Launch& launch : generated.launches) sources.push_back(launch.source);
  }
  return sources;
}

std::vector<std::string> SourcesOf(const SetGraph& set) {
  return SourcesOf(set.CompileInBatches().value());
}

std::vector<std::string> SourcesOf(const std::string& text, const TensorType& x,
                                   bool with_gradient = false) {
  const Call call{
      .text = text,
      .tensors = {{"x", {x}},
                  {"t", {x}},
                  {"w", {{x.dtype, {x.shape.back()}}}},
                  {"i", {{kInt64, {x.shape.front()}}}}},
      .by = with_gradient ? std::vector<std::string>{"x", "w"} : std::vector<std::string>{}};
  return SourcesOf(CompileCall(call).value());
}

void ExpectNoSpills(const std::vector<std::string>& sources) {
  for (const int architecture : {80, 90, 100}) {
    const auto compiled = cuda::CompileKernels(
        sources, {.architecture = architecture,
                  .extra_flags = {"--ptxas-options=-warn-spills", "--ptxas-options=-Werror"}});
    EXPECT_TRUE(compiled.ok()) << "sm_" << architecture << ": " << compiled.status();
  }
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
  ExpectNoSpills(sources);
}

TEST(CodegenTest, MoreParametersAndNewSizesNeedNoNewBatchKernel) {
  std::vector<TensorType> many;
  for (int64_t size = 2; size < 200; ++size) many.push_back({kFloat32, {size, 3}});
  EXPECT_EQ(SourcesOf(ClippedAdam(Cycle({{kFloat32, {64}}}, 10))), SourcesOf(ClippedAdam(many)));
}

TEST(CodegenTest, MembersOfABatchKeepTheirWideGlobalAccesses) {
  const std::string ptx = cuda::CompileKernels(SourcesOf(Lars({{kFloat32, {64}}})),
                                               {.architecture = 90, .keep_ptx = true})
                              .value()
                              .ptx;
  EXPECT_THAT(ptx, testing::ContainsRegex(R"(ld\.global\.nc\.v4\..32)"));
  EXPECT_THAT(ptx, testing::ContainsRegex(R"(st\.global\.v4\..32)"));
  EXPECT_THAT(ptx, Not(HasSubstr(".local")));
  EXPECT_THAT(ptx, Not(HasSubstr("ld.global.nc.u8")));
}

TEST(CodegenTest, BatchesDoNotSpillOnAnyArchitecture) {
  const std::vector<TensorType> mixed = {
      {kFloat32, {8, 1024}}, {kFloat64, {3, 5}}, {kBFloat16, {4096}}, {kFloat16, {}}};
  std::vector<std::string> sources;
  for (const SetGraph& set : {ClippedAdam(Cycle(mixed, 10)), Factored(mixed),
                              SparseSgd({{kFloat32, {9, 64}}, {kFloat64, {9}}})}) {
    for (std::string& source : SourcesOf(set)) sources.push_back(std::move(source));
  }
  ExpectNoSpills(sources);
}

}  // namespace
}  // namespace gradwire::test

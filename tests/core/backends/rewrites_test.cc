// Forms that only large tensors take, against the plain form of the same thing.
#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "core/cpu/cpu_device.h"
#include "tests/core/backends/devices.h"
#include "tests/support/checks.h"

namespace gradwire::test {
namespace {

using enum DType;

TEST_P(DeviceTest, AssembliesOfBroadcastsMatchTheReference) {
  const std::vector<std::string> sources = {"r * c",
                                            "r + 0 * c",
                                            "where(r > c, r, 2)",
                                            "astype(r > c, 'float32')",
                                            "astype(h, 'float32') - r",
                                            "broadcast_to(c, (12, 32, 33))"};
  const std::vector<std::string> layouts = {
      "roll(x, 5, axis=2)",
      "roll(x, (1, -1), axis=(0, 1))",
      "roll(x, 7)",
      "concat([x[:, ::-2], x[:, :3]], axis=1)",
      "concat([x, 2 * x])",
      "pad(x, 1)",
      "pad(x, ((0, 0), (1, 0), (0, 2)), constant_values=r[0, 0, 0])",
      "pad(x, 2, mode='reflect')",
      "stack([x[:, 0], x[:, 1]] * 11)",
      "roll(x.reshape(12, 33, 32), 1, axis=1)"};
  const int step = GetParam() == "cpu" ? 1 : 7;
  for (size_t i = 0; i < sources.size() * layouts.size(); i += step) {
    Random random(1);
    const std::string text =
        absl::StrCat("x = ", sources[i / layouts.size()], "\ny = ", layouts[i % layouts.size()],
                     "\nloss = mean(y * sin(arange(y.size)).reshape(y.shape))");
    EXPECT_TRUE(MatchesReference(device(), {.text = text,
                                            .tensors = {{"r", random.Tensor(kFloat32, {12, 1, 1})},
                                                        {"c", random.Tensor(kFloat32, {32, 33})},
                                                        {"h", random.Tensor(kFloat16, {32, 33})}},
                                            .by = {"r", "c"},
                                            .outputs = {"loss", "y"}}))
        << text;
  }
}

TEST_P(DeviceTest, ManyProductsAddUpInASharedWeightsGradient) {
  Random random(1);
  EXPECT_TRUE(MatchesReference(
      device(), {.text = "for _ in range(6): x = tanh(x @ w)\nloss = sum(x) + sum(w[::2] ** 2)",
                 .tensors = {{"x", random.Tensor(kFloat32, {2, 256})},
                             {"w", random.Tensor(kFloat32, {256, 256}, -0.1, 0.1)}},
                 .by = {"x", "w"}}));
}

TEST_P(DeviceTest, ADepthwiseConvolutionIsOneWithADiagonalKernel) {
  // With fewer channels than columns, and with more.
  for (const auto& [options, channels] : {std::pair<std::string, int64_t>{"padding='same'", 3},
                                          {"padding='same'", 10},
                                          {"stride=(2, 1), dilation=(1, 2), padding=(0, 3)", 10},
                                          {"stride=2", 3}}) {
    Random random(1);
    Call call = {.tensors = {{"x", random.Tensor(kFloat32, {500 / channels, channels, 9, 8})},
                             {"w", random.Tensor(kFloat32, {channels, 1, 2, 3})},
                             {"b", random.Tensor(kFloat32, {channels})}},
                 .by = {"x", "w", "b"}};
    call.text = absl::StrCat("loss = sum(sin(conv(x, w * eye(len(w))[..., None, None], b, ",
                             options, ")))");
    const auto expected = RunOnReference(call);
    ASSERT_TRUE(expected.ok()) << expected.status();
    call.text = absl::StrCat("loss = sum(sin(conv(x, w, b, groups=len(w), ", options, ")))");
    EXPECT_TRUE(Agree(RunOnDevice(device(), call), expected)) << options;
  }
}

// A quarter of the queries has too few scores for blocks.
TEST_P(DeviceTest, AttentionInBlocksEqualsAttentionByQuarters) {
  struct Variant {
    int64_t keys;
    std::string options;
    std::string own_mask;
  };
  const std::vector<Variant> variants = {
      {1100, "causal=True, mask=m > 0", "(m > 0) & tril(ones((2000, 1100))).astype('bool')"},
      {2100, "causal=True", "tril(ones((2000, 2100))).astype('bool')"},
      {1100, "mask=m[0]", "broadcast_to(m[0], m.shape)"}};
  for (const auto& [keys, options, own_mask] : variants) {
    Random random(1);
    Call call = {.tensors = {{"q", random.Tensor(kFloat32, {2, 2000, 2})},
                             {"k", random.Tensor(kFloat32, {keys, 2})},
                             {"v", random.Tensor(kFloat32, {2, keys, 3})},
                             {"m", random.Tensor(kFloat32, {2000, keys})}},
                 .by = {"q", "k", "v"},
                 .outputs = {"loss", "y"}};
    call.text = absl::StrCat("y = attention(q, k, v, ", options, ")\nloss = sum(y * y)");
    const auto found = RunOnDevice(device(), call);
    ASSERT_TRUE(found.ok()) << found.status();
    call.text = absl::StrCat("m = ", own_mask,
                             "\ny = concat([attention(q[:, i:i + 500], k, v, m[i:i + 500]) "
                             "for i in range(0, 2000, 500)], axis=1)\nloss = sum(y * y)");
    EXPECT_TRUE(Agree(found, RunOnDevice(*OpenCpuDevice(), call))) << options;
  }
}

}  // namespace
}  // namespace gradwire::test

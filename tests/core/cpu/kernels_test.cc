// Kernels of every shape and layout against the reference.
#include <string>
#include <utility>
#include <vector>

#include "core/cpu/cpu_device.h"
#include "core/cpu/program.h"
#include "tests/core/cpu/targets.h"
#include "tests/support/checks.h"
#include "tests/support/random_graph.h"

namespace gradwire::cpu {
namespace {

using test::Call;
using test::MatchesReference;

GW_TEST_ON_EACH_TARGET(KernelsTest);

struct Size {
  int64_t rows;
  int64_t columns;
};

// Both sides of each limit in the tiling: short, narrow and wide rows, several tiles, several
// spans, and rows too long to keep. The larger ones have several parts, and all have ragged ends.
const std::vector<Size> kSizes = {{1, 1},     {1, 70'001}, {30'001, 1}, {20'003, 3},
                                  {256, 10},  {515, 100},  {35, 340},   {131, 341},
                                  {67, 1024}, {19, 1500},  {7, 9001},   {3, 33'001}};

// x and y are matrices; r and i have a value for each row, and c and j one for each column.
Call CallOn(Size size, DType dtype, std::string text, std::vector<std::string> outputs) {
  test::Random random(size.rows);
  const auto last = [](int64_t count) { return static_cast<double>(count - 1); };
  return {.text = std::move(text),
          .tensors = {{"x", random.Tensor(dtype, {size.rows, size.columns})},
                      {"y", random.Tensor(dtype, {size.rows, size.columns})},
                      {"r", random.Tensor(dtype, {size.rows, 1})},
                      {"c", random.Tensor(dtype, {size.columns})},
                      {"i", random.Tensor(DType::kInt64, {size.rows}, -1, last(size.rows))},
                      {"j", random.Tensor(DType::kInt64, {size.columns}, -1, last(size.columns))}},
          .outputs = std::move(outputs)};
}

void ExpectRightAtEachSize(const std::string& text, const std::vector<std::string>& outputs,
                           DType dtype = DType::kFloat32, const std::vector<std::string>& by = {}) {
  const auto device = OpenCpuDevice({.threads = 3});
  for (const Size size : kSizes) {
    Call call = CallOn(size, dtype, text, outputs);
    call.by = by;
    EXPECT_TRUE(MatchesReference(*device, call));
  }
}

TEST_P(KernelsTest, RowAndColumnValuesReachEveryPoint) {
  ExpectRightAtEachSize(
      "v = exp(c) + 1\n"
      "loss = mean((x - tanh(y)) ** 2 / v + log(v) * sigmoid(r))",
      {"loss"}, DType::kFloat32, {"x", "y", "r", "c"});
}

TEST_P(KernelsTest, RowsAreSweptSeveralTimes) {
  ExpectRightAtEachSize(
      "p = softmax(3 * x + c, axis=1)\n"
      "loss = mean(sum(p * y, axis=1) * max(y - p, axis=1))",
      {"loss", "p"}, DType::kFloat32, {"x", "c"});
}

TEST_P(KernelsTest, EveryCombinerReducesAlongEveryAxis) {
  const std::string text =
      "def each(axis):\n"
      "    return stack([sum(abs(x), axis), max(x, axis), min(x, axis),\n"
      "                  prod(where(x > y + 9, x, 1 - 2 * (x < y)), axis)])\n"
      "a = each(0); b = each(1); t = each(None)";
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt32}) {
    ExpectRightAtEachSize(text, {"a", "b", "t"}, dtype);
  }
}

// These squares are beyond float32's range at either end. The last case also needs them as values.
TEST_P(KernelsTest, WideSumsOfSquaresNeitherOverflowNorVanish) {
  ExpectRightAtEachSize(
      "a = astype(x * 1e30, float64)\n"
      "b = astype(y * 1e-30, float64)\n"
      "d = astype(y, float64)\n"
      "total = astype(sum(a * a) / 1e60, float32)\n"
      "rows = astype(sum(b * b, axis=1) * 1e60, float32)\n"
      "squares = d * d\n"
      "again = sum(squares)",
      {"total", "rows", "squares", "again"});
}

TEST_P(KernelsTest, BoolsSelectReduceAndStore) {
  ExpectRightAtEachSize(
      "m = (x > y) & ~(r > c)\n"
      "z = where(m, x, c); a = any(m, 0); b = all(~m, 1); t = any(m)",
      {"m", "z", "a", "b", "t"});
}

TEST_P(KernelsTest, ComparisonsMaskValuesWhicheverSideIsHeld) {
  ExpectRightAtEachSize(
      "t = x * y\n"
      "a = where(t > c, t, 0) + where(t <= r, y, 0) - where(t != t, x, 0) + (floor(x) == "
      "floor(y))\n"
      "b = where((t < 0) & (x < y) | (r < c), t, -0.0) / where(y < 2 * x, 1, 0)",
      {"a", "b"});
}

TEST_P(KernelsTest, NarrowTypesAreWidenedAndRounded) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16, DType::kUInt8}) {
    ExpectRightAtEachSize("z = x * y + c; t = x.T; m = max(x, axis=1)", {"z", "t", "m"}, dtype);
  }
}

TEST_P(KernelsTest, ViewsAreReadAndWrittenInAnyOrder) {
  ExpectRightAtEachSize(
      "t = x.T * reshape(y, x.T.shape)\n"
      "u = concat([flip(x, 1), y[::-1]], axis=1)\n"
      "loss = mean(t * t) + mean(u[:, ::2] ** 2) + mean(x[::2, ::3])",
      {"loss", "t", "u"}, DType::kFloat32, {"x", "y"});
}

TEST_P(KernelsTest, IndicesPickRowsColumnsAndPoints) {
  ExpectRightAtEachSize(
      "a = x[i] * y[:, j]\n"
      "b = x.at[i].max(y)\n"
      "loss = mean(a) + mean(x[i[:, None], j] * y) + mean(x[i[0]] * y)",
      {"loss", "a", "b"}, DType::kFloat32, {"x", "y"});
}

TEST_P(KernelsTest, PositionsCompareExactlyHoweverLarge) {
  ExpectRightAtEachSize(
      "rows, columns = x.shape\n"
      "p = sum(exp(x)[arange(rows), i % columns]); t = tril(x)\n"
      "e = arange(2**24, 2**24 + rows)[:, None] == arange(2**24, 2**24 + columns)",
      {"p", "t", "e"}, DType::kFloat32, {"x"});
}

TEST_P(KernelsTest, RowsAndColumnsMayHaveSeveralDims) {
  const auto device = OpenCpuDevice({.threads = 3});
  test::Random random(1);
  for (const Shape& shape : {Shape{5, 7, 3, 2}, Shape{9, 11, 13, 37}, Shape{3, 2, 41, 300}}) {
    EXPECT_TRUE(MatchesReference(
        *device, {.text = "z = transpose(x, (1, 0, 3, 2)) + b[:, None, :, None]\n"
                          "loss = mean(logsumexp(z, axis=(2, 3))) + mean(sum(z, axis=(0, 2)) ** 2)",
                  .tensors = {{"x", random.Tensor(DType::kFloat32, shape)},
                              {"b", random.Tensor(DType::kFloat32, {shape[1], shape[3]})}},
                  .by = {"x", "b"},
                  .outputs = {"loss", "z"}}));
  }
}

TEST_P(KernelsTest, GatheredRowsOfAnyLengthAreReadWhole) {
  const auto device = OpenCpuDevice({.threads = 3});
  test::Random random(2);
  for (const int64_t width : {31, 32, 77, 1500}) {
    EXPECT_TRUE(MatchesReference(
        *device, {.text = "rows = table[ids]; odd = table[:, ::-2][ids]\n"
                          "loss = sum(tanh(mean(rows, axis=1))) + sum(odd ** 2)",
                  .tensors = {{"table", random.Tensor(DType::kFloat32, {50, width})},
                              {"ids", random.Tensor(DType::kInt64, {23, 5}, -50, 49)}},
                  .by = {"table"},
                  .outputs = {"loss", "rows", "odd"}}));
  }
}

TEST_P(KernelsTest, ResultsTooLargeForTheCachesAreWrittenWhole) {
  const auto device = OpenCpuDevice({.threads = 3});
  // The second's rows start at every alignment.
  for (const Size size : {Size{2048, 1024}, Size{1399, 1501}}) {
    ASSERT_TRUE(OutgrowsCaches(size.rows * size.columns, 3));
    EXPECT_TRUE(MatchesReference(*device, CallOn(size, DType::kFloat32, "z = x * c + r", {"z"})));
    EXPECT_TRUE(
        MatchesReference(*device, CallOn(size, DType::kFloat16, "z = concat([x, x])", {"z"})));
  }
}

TEST_P(KernelsTest, LargeRandomGraphsMatchTheReference) {
  const auto device = OpenCpuDevice({.threads = 3});
  for (int seed = 0; seed < 30; ++seed) {
    EXPECT_TRUE(MatchesReference(*device, test::RandomGraph(seed, {.max_elements = 20'000})));
  }
}

}  // namespace
}  // namespace gradwire::cpu

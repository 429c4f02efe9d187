// Each kernel shape, at sizes on both sides of every change of strategy.
#include "absl/strings/str_cat.h"
#include "tests/core/backends/devices.h"
#include "tests/support/checks.h"

namespace gradwire::test {
namespace {

using enum DType;

const std::vector<Shape> kMatrices = {{0, 3},    {3, 0},    {1, 1},     {1, 1027}, {1027, 1},
                                      {5, 3},    {301, 10}, {67, 128},  {9, 1000}, {5, 1029},
                                      {3, 4096}, {2, 9004}, {20011, 2}, {2, 70001}};

void ExpectMatchAtEachSize(Device& device, const std::string& text, DType dtype = kFloat32) {
  for (const Shape& shape : kMatrices) {
    Random random(1);
    EXPECT_TRUE(MatchesReference(device, {.text = text,
                                          .tensors = {{"x", random.Tensor(dtype, shape)},
                                                      {"row", random.Tensor(dtype, {shape[0], 1})},
                                                      {"column", random.Tensor(dtype, {shape[1]})}},
                                          .by = {"x", "row", "column"}}));
  }
}

TEST_P(DeviceTest, LoopsWithTotalRowAndColumnSums) {
  ExpectMatchAtEachSize(device(), "loss = sum((x * row + exp(column)) ** 2)");
}

TEST_P(DeviceTest, RowsWithSeveralSweeps) {
  ExpectMatchAtEachSize(device(), "loss = sum(softmax(x * row + column) * x)");
}

TEST_P(DeviceTest, RowsInFloat64) {
  ExpectMatchAtEachSize(device(), "loss = sum(sum(x * column, axis=1, keepdims=True) ** 2 * row)",
                        kFloat64);
}

TEST_P(DeviceTest, FlatLoopsWithEveryTail) {
  for (const DType dtype : {kFloat16, kBFloat16, kFloat32, kFloat64}) {
    for (const int64_t size : {1, 2, 7, 8, 9, 2047, 2050, 2053}) {
      Random random(2);
      EXPECT_TRUE(MatchesReference(
          device(), {.text = "y = x * x + 1\nshifted = x[1:] - x[:-1]\nloss = sum(y)",
                     .tensors = {{"x", random.Tensor(dtype, {size})}},
                     .by = {"x"},
                     .outputs = {"loss", "y", "shifted"}}));
    }
  }
}

TEST_P(DeviceTest, ReductionsOverEverySetOfAxes) {
  const std::vector<std::string> all_axes = {"0", "1", "2", "(0, 1)", "(0, 2)", "(1, 2)", "None"};
  for (const DType dtype : {kFloat32, kInt32, kInt64, kBool}) {
    Random random(3);
    Call call{.tensors = {{"x", random.Tensor(dtype, {5, 6, 44})}}, .outputs = {}};
    for (const std::string& axes : all_axes) {
      for (const char* function : {"sum", "max", "min"}) {
        call.outputs.push_back(absl::StrCat("y", call.outputs.size()));
        absl::StrAppend(&call.text, call.outputs.back(), " = ", function, "(x, axis=", axes, ")\n");
      }
    }
    EXPECT_TRUE(MatchesReference(device(), call));
  }
}

TEST_P(DeviceTest, ViewsThatStridesCannotExpress) {
  Random random(4);
  const Tensors tensors = {{"a", random.Tensor(kFloat32, {4, 6})},
                           {"b", random.Tensor(kFloat32, {6, 4})},
                           {"v", random.Tensor(kFloat32, {6})}};
  for (const char* text : {
           "y = a.T.reshape(24) * b.T.reshape(24)",
           "y = (a * v).reshape(6, 4) + b * b[0]",
           "y = sum((a + v).reshape(8, 3) * 2, axis=1)",
           "y = repeat(v[:2], 3) * tile(v[:2], 3) + repeat(v[:3], 2)",
           "y = a.T.reshape(3, 8)[1:, ::-3].T @ b[:2, ::2]",
           "y = concat([a.T, flip(b), a.reshape(6, 4) * b], axis=1)[::2]",
           "y = a[::-1].at[array([0, 0, 3])].add(((a + b.T)[::-1] * 2)[::-1][:3])",
           "y = roll(a, 1, axis=1) + roll(a, -1, axis=0) * a",
           "y = a.T[array([[5, 0], [0, 2]])] * b[1]",
       }) {
    EXPECT_TRUE(MatchesReference(
        device(), {.text = absl::StrCat(text, "\nloss = sum(y * y) + sum(a) * sum(b) * sum(v)"),
                   .tensors = tensors,
                   .by = {"a", "b", "v"},
                   .outputs = {"loss", "y"}}));
  }
}

TEST_P(DeviceTest, PicksFromEachRowOfViewsAndExpressions) {
  Random random(7);
  const Tensors tensors = {{"x", random.Tensor(kFloat32, {6, 6})},
                           {"h", random.Tensor(kFloat16, {6, 6})},
                           {"i", random.Tensor(kInt64, {6}, -6, 5)}};
  for (const char* rows : {"x", "x.T[::-1, ::-1]", "h * x[0]", "log_softmax(x @ x)",
                           "broadcast_to(x[:, :1], (6, 6))", "concat([x[3:], x[:3]])"}) {
    Call call{.text = absl::StrCat("z = ", rows, "\ny = z[arange(6), i] + z[i, arange(6)]\n",
                                   "loss = sum(y * y) + sum(x)"),
              .tensors = tensors,
              .by = {"x"},
              .outputs = {"loss", "y"}};
    EXPECT_TRUE(MatchesReference(device(), call));
    call = {.text = absl::StrCat("loss = (", rows, ")[arange(6), i + 12]"), .tensors = tensors};
    EXPECT_TRUE(absl::IsInvalidArgument(RunOnDevice(device(), call).status())) << rows;
  }
}

TEST_P(DeviceTest, ScattersWithRepeatedIndices) {
  for (const DType dtype : {kFloat32, kFloat64, kInt32, kInt64}) {
    for (const int64_t width : {1, 3, 132}) {
      Random random(5);
      EXPECT_TRUE(
          MatchesReference(device(), {.text = "a = x.at[i].add(u)\nb = x.at[i].max(u)\n"
                                              "c = x.at[i].min(u)\nd = x.at[i].set(u)",
                                      .tensors = {{"x", random.Tensor(dtype, {40, width})},
                                                  {"u", random.Tensor(dtype, {300, width})},
                                                  {"i", random.Tensor(kInt32, {300}, -40, 20)}},
                                      .outputs = {"a", "b", "c", "d"}}));
    }
  }
}

TEST_P(DeviceTest, MatmulsOfEveryLayout) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const Shape& sizes :
         std::vector<Shape>{{1, 1, 1}, {1, 5, 3}, {5, 1, 3}, {5, 3, 1}, {4, 0, 2}, {33, 17, 65}}) {
      Random random(6);
      const auto [m, k, n] = std::array{sizes[0], sizes[1], sizes[2]};
      EXPECT_TRUE(MatchesReference(
          device(), {.text = "loss = sum(tanh(a @ b)) + sum(tanh(b[0].T @ a[1, 0].T))",
                     .tensors = {{"a", random.Tensor(dtype, {2, 1, m, k})},
                                 {"b", random.Tensor(dtype, {3, k, n})}},
                     .by = {"a", "b"}}));
    }
  }
}

}  // namespace
}  // namespace gradwire::test

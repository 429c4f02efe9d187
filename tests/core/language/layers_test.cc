// What the function table doesn't show of the layers, scans and sorts: sizes, edges and mistakes.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/core/language/evaluation.h"

namespace gradwire::test {
namespace {

using enum DType;

size_t Launches(const std::string& expression, const Shape& x, const Shape& w) {
  const Call call{.text = "loss = sum(tanh(" + expression + "))",
                  .tensors = {{"x", {{kFloat32, x}, ""}}, {"w", {{kFloat32, w}, ""}}},
                  .by = {"x", "w"}};
  return CompileCall(call).value().steps.size();
}

TEST(LayerTest, LaunchesDoNotGrowWithSizes) {
  for (const std::string layer :
       {"conv(x, w, padding=1)", "conv(x, w[:, :2], stride=2, groups=len(w) // 2)",
        "conv_transpose(x, w, stride=2)", "max_pool(x, w.shape[2:], 2, 1)", "max_pool(x, 2)",
        "avg_pool(x, w.shape[2:], 1)", "layer_norm(x)", "group_norm(x, 2)",
        "batch_norm(x, training=True)", "attention(x, x, x, causal=True)",
        "einsum('bchw,ocij->bohj', x, w)"}) {
    EXPECT_LE(Launches(layer, {8, 16, 32, 32}, {16, 16, 5, 5}),
              Launches(layer, {3, 4, 10, 10}, {4, 4, 3, 3}))
        << layer;
  }
}

TEST(LayerTest, ScansAndSortsOfAMillionTakeFewLaunches) {
  const Shape million = {1'000'000};
  EXPECT_LE(Launches("cumsum(x)", million, {}), 50);
  EXPECT_LE(Launches("cumprod(x)", million, {}), 20 * 7);
  EXPECT_LE(Launches("sort(x)", million, {}), 20 * 21 / 2 + 15);
  EXPECT_LE(Launches("top_k(x, 4)[0]", million, {}), 20 * 3 + 15);
}

TEST(ScanTest, SumsEverySize) {
  for (const int64_t size : {0, 1, 31, 32, 33, 48, 511, 513, 9000}) {
    std::vector<double> sums = Counting({size}).ToDoubles();
    std::partial_sum(sums.begin(), sums.end(), sums.begin());
    EXPECT_EQ(Output("y = cumsum(x)", {{"x", Counting({size})}}), MakeVector(kInt64, sums)) << size;
  }
}

TEST(ScanTest, NanDoesNotSpreadBackwards) {
  for (const std::string scan : {"cumsum", "cumprod"}) {
    EXPECT_TRUE(Gives("y = sum(isnan(" + scan + "(ones(100).at[70].set(nan))))", "30"));
    EXPECT_EQ(Slopes(scan + "(x)[0]", {1, 2, std::nan("")}), (std::vector<double>{1, 0, 0}));
  }
}

TEST(ScanTest, AProductThatFitsSurvivesARunThatDoesNot) {
  EXPECT_TRUE(Gives("y = log2(cumprod(x))", "[-100., 0, 100]",
                    {{"x", MakeVector(kFloat32, {0x1p-100, 0x1p100, 0x1p100})}}));
}

TEST(SortTest, IsStableAtEverySizeWithNanAsTheLargest) {
  const auto less = [](double a, double b) { return !std::isnan(a) && (std::isnan(b) || a < b); };
  Random random(1);
  for (int size = 0; size < 70; ++size) {
    std::vector<double> x(size);
    for (double& value : x) value = random.Pick<double>({-INFINITY, -1, -0.0, 0, 2, INFINITY, NAN});
    std::vector<double> up = Counting({size}).ToDoubles();
    std::vector<double> down = up;
    const auto at = [&](double position) { return x[static_cast<size_t>(position)]; };
    std::stable_sort(up.begin(), up.end(), [&](double a, double b) { return less(at(a), at(b)); });
    std::stable_sort(down.begin(), down.end(),
                     [&](double a, double b) { return less(at(b), at(a)); });
    EXPECT_EQ(Output("y = argsort(x)", {{"x", Doubles(x)}}), MakeVector(kInt64, up)) << size;
    down.resize(random.Integer(0, size));
    EXPECT_EQ(Output(absl::StrCat("y = top_k(x, ", down.size(), ")[1]"), {{"x", Doubles(x)}}),
              MakeVector(kInt64, down))
        << size;
  }
}

TEST(SortTest, TheFirstFewOfManyAreThoseOfTheWholeSort) {
  Random random(1);
  for (int i = 0; i < 60; ++i) {
    const int64_t size = 200 + 7 * i;
    // Mostly one value, so that whole groups are equal, or NaN.
    const std::vector<double> kinds = {-INFINITY, -0.0, 0, 2, INFINITY, NAN};
    std::vector<double> x(2 * size * 3, kinds[i % 6]);
    for (int rare = 0; rare < i; ++rare) x[random.Integer(0, 6 * size - 1)] = random.Pick(kinds);
    const Tensors tensors = {{"x", MakeTensor(kFloat64, {2, size, 3}, x)}};
    const int count = 1 + i % 5;
    for (const char* source : {"x", "astype(where(x == x, x, 1), 'int32')"}) {
      for (const char* largest : {"True", "False"}) {
        EXPECT_EQ(Output(absl::StrCat("y = top_k(", source, ", ", count, ", 1, largest=", largest,
                                      ")[1]"),
                         tensors),
                  Output(absl::StrCat("y = argsort(", source, ", 1, descending=", largest,
                                      ")[:, :", count, "]"),
                         tensors))
            << i;
      }
    }
  }
}

TEST(SortTest, OrdersTheExtremeIntegers) {
  const std::string start = "big = 2 ** 62 - 1 + 2 ** 62\nx = array([big, -big - 1, big - 1])\n";
  EXPECT_TRUE(
      Gives(start + "y = argsort(x), argsort(x, descending=True)", "[[1, 2, 0], [0, 2, 1]]"));
}

TEST(EinsumTest, TakesAnyNumberOfOperands) {
  const std::string subscripts = absl::StrJoin(std::vector<std::string>(500, "i"), ",");
  EXPECT_TRUE(Gives("y = einsum('" + subscripts + "->i', *[[1, -1, 0]] * 500)", "[1, 1, 0]"));
}

TEST(EinsumTest, ContractsTheCheapestPairFirst) {
  const Trace trace = Unroll({.text = "loss = einsum('ij,jk,k', x, x.T, x[:, 0])",
                              .tensors = {{"x", Counting({100, 2}, kFloat32)}}})
                          .value();
  for (NodeId id = 0; id < trace.graph->size(); ++id) {
    EXPECT_LE(trace.graph->node(id).type.element_count(), 200);
  }
}

TEST(BatchNormTest, NoDerivativePassesFromTheRunningStatisticsToTheBatch) {
  const Call call{.text =
                      "_, a, b = batch_norm(x, [0], [1], training=True, return_stats=True)\n"
                      "loss = sum(a + b)",
                  .tensors = {{"x", Counting({3, 1}, kFloat64)}},
                  .by = {"x"}};
  EXPECT_EQ(RunOnReference(call).value().gradients.at("x"), std::nullopt);
}

TEST(LayerTest, MistakesAreExplained) {
  const Tensors tensors = {{"x", Counting({2, 4, 5, 5}, kFloat32)},
                           {"w", Counting({6, 4, 3, 3}, kFloat32)}};
  for (const auto& [expression, message] : std::vector<std::pair<std::string, std::string>>{
           {"conv(x, w[0, 0])", "a kernel of 3 to 5 axes"},
           {"conv(x[0, 0], w)", "a batch, channels and 2 spatial axes"},
           {"conv(x[:, :3], w)", "4 channels in x, before its spatial axes, found x of shape"},
           {"conv(x, w, groups=4)", "divides into 4 groups"},
           {"conv(x, w, groups=0)", "positive groups"},
           {"conv(x, w, ones(4))", "a bias of shape (6,), found (4,)"},
           {"conv(x, w, stride=(1, 1, 1))", "one for each of 2 spatial axes"},
           {"conv(x, w, stride=0)", "a stride from 1"},
           {"conv(x, w, padding=-1)", "a padding from 0"},
           {"conv(x, w, dilation=3)", "hold a window of (7, 7), found (5, 5)"},
           {"conv(x, w, stride=2, padding='same')", "a stride of 1"},
           {"conv(x, w, padding='full')", "'valid'"},
           {"conv(x, w, padding=2 ** 40)", "too large"},
           {"conv(x, w, dilation=2 ** 40, padding='same')", "too large"},
           {"conv_transpose(x, w)", "6 channels in x"},
           {"conv_transpose(x, w[:4], padding=4)", "leaves some of the result"},
           {"conv_transpose(x, w[:4], output_padding=1)", "below the stride"},
           {"conv_transpose(x, w[:4], stride=2 ** 30)", "too large"},
           {"max_pool(x[0, 0], 2)", "1 to 3 spatial axes"},
           {"max_pool(x, 6)", "hold a window of (6, 6)"},
           {"avg_pool(x, 2, padding=2)", "at most half"},
           {"layer_norm(x, ones(4))", "the last sizes of (2, 4, 5, 5), found (4,)"},
           {"rms_norm(x, eps=-1)", "not negative"},
           {"group_norm(x, 3)", "divide the 4 channels"},
           {"group_norm(x, 2, ones(5))", "a scale for each of the 4 channels"},
           {"batch_norm(x)", "or training=True"},
           {"batch_norm(x[:1, :, 0, 0], training=True)", "more than one value"},
           {"attention(x, w, w)", "batch axes that broadcast"},
           {"attention(x, x[..., :2], x)", "as many features"},
           {"attention(x, x, x[..., :2, :])", "as many positions"},
           {"attention(x, x, x, ones(4))", "the scores' shape (2, 4, 5, 5), found (4,)"},
           {"einsum(x, x)", "a string"},
           {"einsum('abcd,ab', x)", "2 operands"},
           {"einsum('abc', x)", "a letter for each axis of shape (2, 4, 5, 5)"},
           {"einsum('a1cd', x)", "expected letters"},
           {"einsum('aacd', x)", "one size for 'a', found 2 and then 4"},
           {"einsum('...,...', x, w)", "one size for '...'"},
           {"einsum('abcd->e', x)", "in no operand"},
           {"einsum('abcd->aa', x)", "twice"},
           {"cumsum(x, 4)", "axis 4 is out of range"},
           {"top_k(x, 6)", "k from 0 to the size of axis 3"},
       }) {
    EXPECT_TRUE(Fails("y = " + expression, message, tensors));
  }
}

}  // namespace
}  // namespace gradwire::test

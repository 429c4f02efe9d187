#include "absl/strings/str_replace.h"
#include "tests/core/language/evaluation.h"

namespace gradwire::test {
namespace {

TEST(LiteralTest, NestedListsBecomeRowMajorTensors) {
  EXPECT_EQ(Output("y = [[1, 2, 3], [4, 5, -6]]"),
            MakeTensor(DType::kInt64, {2, 3}, {1, 2, 3, 4, 5, -6}));
  EXPECT_EQ(Output("y = array([0.1, 2], float64)"), Doubles({0.1, 2}));
  EXPECT_EQ(Output("y = [True, False]"), MakeVector(DType::kBool, {1, 0}));
  EXPECT_EQ(Output("y = [[], []]"), MakeTensor(DType::kFloat32, {2, 0}, {}));
}

TEST(LiteralTest, NumbersHavePythonsForms) {
  EXPECT_EQ(Output("y = array([1., .5, 1e3, 2.5E-1, 1_000, 1.e+2, 1e999], float64)"),
            Doubles({1, 0.5, 1000, 0.25, 1000, 100, INFINITY}));
  EXPECT_EQ(Output("y = 9223372036854775807").ToIntegers()[0], INT64_MAX);
}

TEST(OperatorTest, PrecedenceIsPythons) {
  EXPECT_TRUE(Gives("y = [1 + 2 * 3, 7 - 2 - 1, -2 ** 2, 2 ** 3 ** 2, 17 // 5 % 2, 1 | 6 & 3]",
                    "[7, 4, -4, 512, 1, 3]"));
  EXPECT_TRUE(Gives("y = [2 ** -1 * 4, 8 / 4 / 2, - - 1.5]", "[2., 1., 1.5]"));
  EXPECT_TRUE(Gives("y = [not 1 == 2, 1 < 2 < 2, 1 < 2 <= 2, True or True and False, 1 | 2 == 3]",
                    "[True, False, True, True, True]"));
}

TEST(OperatorTest, NumbersDivideAsInPython) {
  EXPECT_TRUE(
      Gives("y = [-7 // 2, 7 // -2, -7 % 2, 7 % -2, 6 // -2, ~5]", "[-4, -4, 1, -1, -3, -6]"));
  EXPECT_TRUE(Gives("y = [7 / 2, -7.5 // 2, -7.5 % 2, 1 // 0.1]", "[3.5, -4., 0.5, 9.]"));
}

TEST(OperatorTest, LogicStopsEarly) {
  EXPECT_TRUE(Gives("y = [0 and unbound, 3 or unbound, 1 if True else unbound]", "[0, 3, 1]"));
}

TEST(OperatorTest, ListsJoinRepeatAndCompare) {
  EXPECT_TRUE(Gives("y = (1, 2) + (3,) * 2 + [5, 6, 7][::-2]", "[1, 2, 3, 3, 7, 5]"));
  EXPECT_TRUE(
      Gives("y = [x.shape == (2, 3), 3 in x.shape, 4 not in x.shape, x is not None, "
            "x.dtype == int64, x.dtype == 'float32', 'a' == \"a\", x == None]",
            "[True, True, True, True, True, False, True, False]", {{"x", Counting({2, 3})}}));
}

TEST(TextTest, ReadsTheSameAsPeopleTypeIt) {
  for (const char* text : {
           "def f(a):\r\n    return a + 1\r\n\r\ny = f(2)\r\n",
           "def f(a):\r    return a + 1\ry = f(2)",
           "\xEF\xBB\xBFy = 3",
           "def f(a):\n\tif a:\n\t\treturn a + 1\ny = f(2)",
           "\n    def f(a):\n        return a + 1\n\n    y = f(2)\n  ",
           "σ = 1; 学习率 = 2; y = σ + 学习率;",
           "y = np.abs(-1) + jnp.abs(1) + numpy.abs(1)",
           "# café\ny = (1 +  # one\n\n  2)\n      # odd indent\n",
           "y = 1 + \\\n    2",
           "y = 1 + \\ \t\r\n    2",
           "y =\u00A03",
           "\u200By = 1\n\u2060y += 1\u200E\n\fy += 1",
           "if True:\n\u00A0\u00A0y = 2\n  y += 1",
           "def f(a: int, b: int = 1) -> int:\n  '''Adds.\n\n  More.'''\n  return a + b\ny = f(2,)",
           "if True: y = 1; y += 2",
       }) {
    EXPECT_TRUE(Gives(text, "3"));
  }
}

TEST(TextTest, AWholeModelGivesTheSameBitsHoweverItIsTyped) {
  const std::string clean =
      "def layer(h, sigma):\n"
      "    for i in range(2):\n"
      "        h = tanh(conv(h, x, padding='same')) * sigma\n"
      "    return h\n"
      "\n"
      "y = cumsum(layer(x, 0.5),\n"
      "           axis=1)\n";
  const Tensors tensors = {{"x", Random(1).Tensor(DType::kFloat64, {2, 2, 3})}};
  std::string all_at_once = clean;
  for (const auto& [from, to] :
       std::vector<std::pair<std::string, std::string>>{{"    ", "\t"},
                                                        {"sigma", "σ"},
                                                        {"tanh", "np.tanh"},
                                                        {"cumsum", "jnp.cumsum"},
                                                        {"'", "\""},
                                                        {", ", " ,\u00A0"},
                                                        {"def ",
                                                         "\xEF\xBB\xBF"
                                                         "def "},
                                                        {":\n", ":  # größer → 1\n \n"},
                                                        {"\n", " \r\n"}}) {
    const std::string typed = absl::StrReplaceAll(clean, {{from, to}});
    EXPECT_EQ(Output(typed, tensors), Output(clean, tensors)) << typed;
    absl::StrReplaceAll({{from, to}}, &all_at_once);
  }
  const std::string indented = absl::StrReplaceAll("\n" + all_at_once, {{"\n", "\n\t"}});
  EXPECT_EQ(Output(indented, tensors), Output(clean, tensors)) << indented;
}

TEST(AssignmentTest, UnpacksAndChains) {
  EXPECT_TRUE(Gives("a = b = 1\na, b = b + 1, a\n(c, [d, e]), = [(3, (4, 5))]\ny = a, b, c, d, e",
                    "[2, 1, 3, 4, 5]"));
  EXPECT_TRUE(
      Gives("first, *middle, last = range(5)\ny = [last, *middle, first]", "[4, 1, 2, 3, 0]"));
  EXPECT_TRUE(Gives("a, b = x\ny = b - a", "[3, 3, 3]", {{"x", Counting({2, 3})}}));
}

TEST(AssignmentTest, IgnoresAnnotations) {
  EXPECT_TRUE(Gives("a: Array\nb: list[int] = [1, 2]\nif b[0]: y: Array = b", "[1, 2]"));
}

TEST(AssignmentTest, AugmentsWithEveryOperator) {
  EXPECT_TRUE(Gives(
      "y = 5; y += 2; y -= 1; y *= 3; y //= 4; y **= 2; y %= 9; y |= 8; y &= 13; y /= 2", "6.5"));
  EXPECT_TRUE(Gives("x @= x\ny = x", "[[2, 3], [6, 11]]", {{"x", Counting({2, 2})}}));
}

TEST(ControlTest, LoopsBreakAndContinue) {
  EXPECT_TRUE(Gives(R"(
      y = []
      for i in range(10):
          if i % 2 == 0:
              continue
          elif i > 5:
              break
          else:
              pass
          y.append(i)
      y += [i]
      y.extend((8, 9))
      y[0] = 0)",
                    "[0, 3, 5, 7, 8, 9]"));
}

TEST(ControlTest, ComprehensionsKeepTheirVariablesToThemselves) {
  EXPECT_TRUE(Gives("i = 9\ny = [10 * i + j for i in range(3) if i != 1 for j in (1, 2)] + [i]",
                    "[1, 2, 21, 22, 9]"));
}

TEST(ControlTest, SumOfAGeneratorAddsItsItems) {
  EXPECT_TRUE(Gives("y = sum(k * x for k in (1, 2))", "[0, 3, 6]", {{"x", Counting({3})}}));
  EXPECT_TRUE(Gives("y = sum([k * x for k in (1, 2)])", "9", {{"x", Counting({3})}}));
}

TEST(ControlTest, ConstantsChooseBranchesAndSizes) {
  const Call call{.text = "if training:\n  loss = arange(steps) * rate\nelse:\n  loss = unbound",
                  .constants = {{"training", true}, {"steps", int64_t{3}}, {"rate", 0.5}}};
  EXPECT_EQ(RunOnReference(call).value().outputs.at("loss"),
            MakeVector(DType::kFloat32, {0, 0.5, 1}));
}

TEST(FunctionTest, TakesDefaultsKeywordsAndStars) {
  EXPECT_TRUE(
      Gives("def f(a, b=2, c=3): return 100 * a + 10 * b + c\n"
            "y = f(1), f(1, c=5), f(c=1, b=0, a=4), f(*[7, 8])",
            "[123, 125, 401, 783]"));
}

TEST(FunctionTest, DecoratorsApplyFromTheNearest) {
  EXPECT_TRUE(
      Gives("def then(digit): return lambda f: lambda v: 10 * f(v) + digit\n"
            "@then(3)\n@checkpoint\n@then(2)\ndef f(v): return v\ny = f(1)",
            "123"));
}

TEST(FunctionTest, LocalsStayLocalAndGlobalsAreReadAtTheCall) {
  EXPECT_TRUE(Gives("def f():\n  a = 5\n  return a + b\na = 1\nb = 2\ny = f(), a", "[7, 1]"));
}

TEST(FunctionTest, ReturnsFromInsideLoops) {
  EXPECT_TRUE(
      Gives("def f():\n  for i in range(9):\n    if i == 4: return i\ndef g(): return\n"
            "y = f() if g() is None else 0",
            "4"));
}

TEST(FunctionTest, ClosuresOutliveTheirCalls) {
  EXPECT_TRUE(
      Gives("def adder(n): return lambda v: v + n\n"
            "def twice(f, v): return f(f(v))\n"
            "one, ten = adder(1), adder(10)\n"
            "y = twice(one, 0), twice(ten, 0), twice(abs, -3)",
            "[2, 20, 3]"));
}

TEST(NameTest, IsFreeUntilAssigned) {
  EXPECT_TRUE(Gives("x = x + 1\ny = x * 2", "[2, 4]", {{"x", Counting({2})}}));
}

TEST(NameTest, MayBeBothATensorAndAFunction) {
  const Tensors tensors = {{"std", Doubles({1, 5})}, {"pi", Doubles({3})}};
  EXPECT_TRUE(
      Gives("mean = mean(std)\ny = std(std) * std + mean(std) - mean + pi", "[5., 13.]", tensors));
}

TEST(NameTest, DotsReachBoundNames) {
  const Tensors tensors = {
      {"target", Doubles({1})}, {"target.w", Doubles({20})}, {"layers.0.weight", Doubles({300})}};
  EXPECT_TRUE(Gives("y = target + target.w.T + param('layers.0.weight')", "[321.]", tensors));
  EXPECT_TRUE(Gives("target = target.w * target.size\ny = target + target.w", "[40.]", tensors));
  EXPECT_TRUE(Gives("def f(layer): return layer.weight\ny = f(layers[0])", "[300.]", tensors));
}

TEST(ProgramTest, ListsItsVariablesInOrder) {
  const auto program =
      Program::Parse("b = 1\ndef f():\n  local = 2\na, b = 3, 4\nfor i in []: c = 5");
  EXPECT_EQ(program.value()->variables(), (std::vector<std::string>{"b", "a", "i", "c"}));
}

TEST(ProgramTest, HasAnInputOnlyForWhatItReads) {
  const Trace trace =
      Unroll({.text = "loss = b + b", .tensors = {{"a", Doubles({1})}, {"b", Doubles({1})}}})
          .value();
  ASSERT_EQ(trace.inputs.size(), 1);
  EXPECT_EQ(trace.inputs[0].name, "b");
  EXPECT_EQ(trace.graph->inputs().size(), 1);
  EXPECT_FALSE(trace.seed.has_value());
}

}  // namespace
}  // namespace gradwire::test

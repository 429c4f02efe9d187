#include <utility>

#include "tests/core/language/evaluation.h"

namespace gradwire::test {
namespace {

using Mistakes = std::vector<std::pair<std::string, std::string>>;

Tensors Bound() {
  return {{"x", Counting({2, 3}, DType::kFloat32)},
          {"v", Counting({4}, DType::kFloat32)},
          {"i", Counting({2, 2})},
          {"weight", Doubles({1})},
          {"net.bias", Doubles({1})}};
}

void ExpectEach(const Mistakes& mistakes) {
  for (const auto& [text, message] : mistakes) EXPECT_TRUE(Fails(text, message, Bound()));
}

std::string MessageOf(const std::string& text) {
  return std::string(
      RunOnReference({.text = text, .tensors = Bound(), .outputs = {"y"}}).status().message());
}

TEST(ErrorTest, ShowsThePlaceTheLineAndTheCalls) {
  EXPECT_EQ(
      MessageOf("def inner(σ):\r\n\treturn σ @ v\r\ndef outer(a): return inner(a)\r\ny = outer(x)"),
      "line 2, column 11: operator @: expected as many columns on the left as rows on the "
      "right, found shapes (2, 3) and (4,)\n"
      "     return σ @ v\n"
      "              ^\n"
      "  in 'inner', called at line 3, column 22\n"
      "  in 'outer', called at line 4, column 5");
}

TEST(ErrorTest, ShowsOnlyPartOfALongLine) {
  const std::string padding(5000, ' ');
  const std::string message = MessageOf("y = " + padding + "$" + padding);
  EXPECT_TRUE(message.starts_with("line 1, column 5005: unexpected character '$'")) << message;
  EXPECT_LT(message.size(), 400);
}

TEST(ErrorTest, NeverRepeatsControlCharactersOrBadBytes) {
  const std::string message = MessageOf("y = param('\x1B[2J\xFF')");
  EXPECT_EQ(message.find_first_of("\x1B\xFF"), std::string::npos) << message;
  EXPECT_NE(message.find(R"('\x1b[2J\xff')"), std::string::npos) << message;
}

TEST(ErrorTest, OfCharacters) {
  ExpectEach({
      {"y = 1 − 2", "column 7: unexpected character '−' (U+2212)"},
      {std::string("\xFF\xFEy\0=\0", 6), "expected UTF-8 text"},
      {"y = 'abc\nz = 'd'", "line 1, column 5: this string is never closed"},
      {"y = f(1,\n2", "line 1, column 6: '(' is never closed"},
      {"y = 1)", "')' closes nothing"},
      {"y = (1]", "expected ')' to close the '(' at line 1, column 5, found ']'"},
      {"y = 2x", "expected a decimal number, found '2x'"},
      {"y = 9223372036854775808", "overflows int64"},
      {"if True:\n    y = 1\n  z = 2", "line 3, column 3: this line's indent matches no block"},
  });
}

TEST(ErrorTest, OfGrammar) {
  ExpectEach({
      {"y = 1 +", "column 8: expected an expression, found the end of the line"},
      {"y = x v", "expected an operator or the end of the line, found 'v'"},
      {"y = f(x v)", "expected ',' or ')', found 'v'"},
      {"y = x ^ 2", "a power is written **"},
      {"y = 1\n  z = 2", "found an unexpected indent"},
      {"if True\n  y = 1", "expected ':', found the end of the line"},
      {"if True:\ny = 1", "expected an indented block, found 'y'"},
      {"y = 1 if x", "expected 'else'"},
      {"while True: pass", "use for with a range"},
      {"import numpy as np", "need no import"},
      {"return 1", "'return' is outside a function"},
      {"for k in [1]:\n  def f(): break", "'break' is outside a loop"},
      {"x + 1 = 2", "expected a name to assign to"},
      {"def f(a, a): pass", "column 10: the parameter 'a' is named twice"},
      {"def f(a=1, b): pass", "expected a default value"},
      {"y = sum(axis=0, x)", "expected a keyword argument"},
      {"y = x.at[0]", "expected .set(...)"},
      {"y = *x", "'*' unpacks only among"},
  });
}

TEST(ErrorTest, OfNames) {
  ExpectEach({
      {"y = wieght",
       "'wieght' is not assigned before this, and the call binds only 'i', 'net.bias', 'v', "
       "'weight', 'x'; did you mean 'weight'?"},
      {"hidden = x\ny = hiden", "did you mean 'hidden'?"},
      {"y = net.bais", "did you mean 'net.bias'?"},
      {"y = param('net.bia')", "did you mean 'net.bias'?"},
      {"y = net + 1", "'net', which is only the start of bound names"},
      {"y = x * std", "the function 'std' (nothing is bound to that name)"},
      {"y = sofmax(x)", "there is no function 'sofmax'; did you mean 'softmax'?"},
      {"y = np.tahn(x)", "did you mean 'tanh'?"},
      {"y = x.shpae", "did you mean 'shape'?"},
      {"y = x.maen()", "a tensor has no method 'maen'; did you mean 'mean'?"},
      {"y = x.at[0].sett(1)", "did you mean 'set'?"},
      {"y = [1].pop()", "expected append or extend"},
      {"y = x(1)", "expected a function to call, found a tensor of float32 with shape (2, 3)"},
      {"Y = 1", "the graph has no variable 'y' to output; it assigns 'Y'; did you mean 'Y'?"},
      {"", "it assigns nothing"},
      {"if False: y = 1", "assigned only on lines that didn't run"},
      {"y = None", "expected a tensor or a number for the output 'y', found None"},
  });
}

TEST(ErrorTest, OfANameBoundTwice) {
  const Call call{.text = "loss = x", .tensors = Bound(), .constants = {{"x", true}}};
  EXPECT_EQ(Unroll(call).status(),
            absl::InvalidArgumentError("'x' is bound as a tensor and as a constant"));
}

TEST(ErrorTest, OfArguments) {
  ExpectEach({
      {"y = exp()", "exp: the argument 'x' is missing"},
      {"y = exp(x, x)", "expected at most 1 positional arguments, found 2"},
      {"y = sum(x, axes=0)", "found 'axes'; did you mean 'axis'?"},
      {"y = sum(x, 0, axis=0)", "the argument 'axis' is given twice"},
      {"y = sum(x, keepdims='yes')", "expected True or False for keepdims"},
      {"y = zeros(4 / 2)",
       "expected an integer (// and int() give one) for shape, found the float 2"},
      {"y = zeros(i[0, 0])", "expected an integer known at compile time for shape"},
      {"y = x.astype('int8')", "for dtype, found the string 'int8'"},
      {"y = pad(x, 1, 'mean')", "expected one of 'constant', 'edge'"},
      {"y = max(x, x)", "maximum and minimum compare two tensors"},
      {"y = max(0, x)", "maximum and minimum take tensors"},
      {"y = norm(x, 1)", "give an axis as axis=..."},
      {"y = dropout(x, 1.5)", "expected a rate from 0 to 1, found 1.5"},
      {"y = normal(3, int32)", "expected a float dtype, found int32"},
      {"y = range(0, 3, 0)", "expected a step other than 0"},
      {"def f(a): pass\ny = f()", "line 2, column 5: the argument 'a' of 'f' is missing"},
      {"def f(a): pass\ny = f(1, 2)", "expected at most 1 arguments for 'f', found 2"},
      {"def f(rate): pass\ny = f(rat=1)", "'f' has no parameter 'rat'; did you mean 'rate'?"},
      {"def f(a): pass\ny = f(1, a=2)", "is given twice"},
  });
}

TEST(ErrorTest, OfStatements) {
  ExpectEach({
      {"if x > 0: y = 1", "choose between tensors with where"},
      {"y = 0 < x < 1", "combine masks with & | ~"},
      {"x[0] = 1", "write x = x.at[index].set(value)"},
      {"x.at[0].set(1)", "this value is never used"},
      {"a, b = v", "expected 2 values to unpack, found 4"},
      {"for k in 3: pass", "expected a list, a range or a tensor with rows, found the integer 3"},
      {"def f(n): return g(n)\ndef g(n): return f(n)\ny = f(1)", "'f' calls itself"},
      {"y = 1 / 0", "division by zero"},
      {"y = [1, 2] * 0.5", "array(...) makes a tensor of a list"},
      {"y = x.shape[2]", "index 2 is out of range for a list of length 2"},
      {"y = [[1, 2], [3]]", "expected a list of length 2 like its neighbours"},
      {"y = x & 1", "operator &: expected bools or integers, found float32"},
  });
}

TEST(ErrorTest, OfShapes) {
  ExpectEach({
      {"y = x + v",
       "column 7: operator +: expected shapes that broadcast together, found (2, 3) and (4,)"},
      {"y = where(x > 0, v, 0)", "found (2, 3) and (4,)"},
      {"y = dot(x, zeros((1, 3, 1)))", "@ multiplies batches"},
      {"y = x @ 2", "use * to scale"},
      {"y = zeros((2, 1, 1)) @ zeros((3, 1, 1))", "batch axes that broadcast together"},
      {"y = sum(x, 2)", "sum: axis 2 is out of range for a tensor of rank 2"},
      {"y = sum(x, (1, -1))", "axis 1 is repeated"},
      {"y = max(x[:0], 0)", "expected at least one element along axes (0,), found shape (0, 3)"},
      {"y = reshape(x, (4, -1))", "expected a shape for the 6 elements of (2, 3), found (4, -1)"},
      {"y = reshape(x, (-1, -1))", "expected at most one -1"},
      {"y = transpose(x, (0,))", "expected all 2 axes"},
      {"y = broadcast_to(x, (3,))", "expected a shape that broadcasts to (3,), found (2, 3)"},
      {"y = squeeze(x, 0)", "expected size 1 along axis 0"},
      {"y = concat([x, x.T])", "differ only along axis 0, found (2, 3) and (3, 2)"},
      {"y = concat([])", "expected at least one tensor"},
      {"y = stack([x, v])", "expected equal shapes, found (2, 3) and (4,)"},
      {"y = split(v, 3)", "divides axis 0 of shape (4,) evenly, found 3"},
      {"y = repeat(v, -1)", "not negative, found -1"},
      {"y = repeat(v, [1, 2])", "expected 4 counts"},
      {"y = pad(x, -1)", "not negative, found -1"},
      {"y = zeros(-1)", "has a negative size"},
      {"y = zeros((1,) * 8)[None]", "at most 8 axes"},
      {"y = cross_entropy(x, i)",
       "expected integer labels of shape (2,) or float probabilities of shape (2, 3)"},
  });
}

TEST(ErrorTest, OfIndices) {
  ExpectEach({
      {"y = x[0, -4]", "column 6: index -4 is out of range for axis 1 of size 3"},
      {"y = x[[0, 2]]", "index 2 is out of range for axis 0 of size 2"},
      {"y = x[arange(3), 0]", "index 2 is out of range for axis 0 of size 2"},
      {"y = x[:0][i]", "every index is out of range for axis 0 of size 0"},
      {"y = x[0, 0, 0]", "expected at most 2 indices for shape (2, 3), found 3"},
      {"y = x[..., ...]", "at most one '...'"},
      {"y = x[0.5]", "for an index, found the float 0.5"},
      {"y = x[v]", "expected integer indices, found float32"},
      {"y = x[x > 0]", "use where"},
      {"y = x[[0, 1], [0, 1, 2]]", "found (2,) and (3,)"},
      {"y = x.at[0].set(v)", "expected values that broadcast to (3,), found (4,)"},
      {"y = x.at[x > 0].set(x)", "use where"},
      {"y = x.at[v > 0].set(0)", "expected a mask of shape (2,), found (4,)"},
      {"y = take_along_axis(x, [0], 0)", "expected indices that match shape (2, 3)"},
  });
}

TEST(ErrorTest, OfIndicesFoundOutOfRangeWhileRunning) {
  for (const std::string use : {"x[0, i]", "x[:, i]", "take(x, i, 1)", "take_along_axis(x, i, 1)",
                                "x.at[0, i].add(1)", "x.at[0, i].set(1)", "one_hot(i, 3)"}) {
    EXPECT_TRUE(Fails("\ny = " + use,
                      "index 3 is out of range for an axis of size 3; it is element [1, 1] of the "
                      "index at line 2, column ",
                      Bound()));
  }
  ExpectEach({{"y = cross_entropy(x, i[1])", "index 3 is out of range"},
              {"y = x[arange(2), -1 - i[1]]", "index -4 is out of range"}});
}

}  // namespace
}  // namespace gradwire::test

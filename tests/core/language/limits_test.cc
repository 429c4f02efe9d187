#include "core/language/limits.h"

#include <pthread.h>

#include <functional>

#include "absl/strings/str_cat.h"
#include "tests/core/language/evaluation.h"

namespace gradwire::test {
namespace {

using absl::StrCat;

std::string Repeated(const std::string& text, int64_t count) {
  std::string result;
  for (; count > 0; --count) result += text;
  return result;
}

// Runs `work` on a stack a sixteenth of the usual size, or on the usual one where a sanitizer
// inflates every frame.
void OnSmallStack(std::function<void()> work) {
  pthread_attr_t attributes;
  ASSERT_EQ(pthread_attr_init(&attributes), 0);
#ifndef __SANITIZE_ADDRESS__
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, size_t{512} << 10), 0);
#endif
  const auto run = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, run, &work), 0);
  ASSERT_EQ(pthread_join(thread, nullptr), 0);
  pthread_attr_destroy(&attributes);
}

void ExpectGives(const std::string& text, const std::string& expected) {
  OnSmallStack([&] { EXPECT_TRUE(Gives(text, expected, {{"x", Doubles({1})}})); });
}

void ExpectRefused(const std::string& text, const std::string& message) {
  OnSmallStack([&] {
    EXPECT_TRUE(Fails(text, message, {{"x", Doubles({1})}}, absl::StatusCode::kResourceExhausted));
  });
}

// f0 returns its argument, and each later function returns `body` with f for the one before.
std::string CallChain(int length, const std::string& before, const std::string& after) {
  std::string text = "def f0(a): return a\n";
  for (int i = 1; i <= length; ++i) {
    absl::StrAppend(&text, "def f", i, "(a): return ", before, "f", i - 1, "(a)", after, "\n");
  }
  return StrCat(text, "y = f", length, "(x)");
}

TEST(LongProgramTest, ManyLines) {
  ExpectGives("y = x\n" + Repeated("y = y + x\n", 100'000), "[100001.]");
}

TEST(LongProgramTest, ManyIterations) {
  ExpectGives("y = x\nfor i in range(100000):\n  y = 0.5 * (y + relu(y)) + 1", "[100001.]");
}

TEST(LongProgramTest, ManyTerms) { ExpectGives("y = x" + Repeated(" + x", 100'000), "[100001.]"); }

TEST(LongProgramTest, ManySuffixes) {
  ExpectGives("y = x" + Repeated(".T[:].abs()", 30'000), "[1.]");
  ExpectGives("y = 0" + Repeated(" or 0", 100'000) + " or 2", "2");
}

TEST(LongProgramTest, ManyBranches) {
  ExpectGives("if 0: pass\n" + Repeated("elif 0: pass\n", 50'000) + "else: y = 2", "2");
}

TEST(LongProgramTest, ListsAndClosuresInsideOneAnother) {
  ExpectGives(
      "def wrap(f): return lambda: f\na = []\nfor i in range(100000): a = [wrap(a), a]\ny = 2",
      "2");
}

TEST(LongProgramTest, DeepButAllowedNesting) {
  ExpectGives("y = " + Repeated("abs(", 190) + "x" + Repeated(")", 190), "[1.]");
  ExpectGives(CallChain(200, "", ""), "[1.]");
}

TEST(LimitTest, TextSize) {
  ExpectRefused(std::string(language::kMaxTextBytes + 1, '\n'), "bytes, more than");
  ExpectRefused("y = " + std::string(language::kMaxTokens, '-'), "tokens");
  ExpectRefused("y = " + std::string(language::kMaxNameBytes + 1, 'a'), "a name has more than");
}

TEST(LimitTest, NestingInTheText) {
  constexpr int kDeep = 20'000;
  for (const auto& [open, close] :
       std::vector<std::pair<std::string, std::string>>{{"(", ")"},
                                                        {"[", "]"},
                                                        {"abs(", ")"},
                                                        {"x[", "]"},
                                                        {"-", ""},
                                                        {"not ", ""},
                                                        {"2 ** ", ""},
                                                        {"lambda: ", ""},
                                                        {"lambda a=", ": 1"},
                                                        {"1 if 1 else ", ""},
                                                        {"[*", "]"},
                                                        {"x.at[0].set(", ")"},
                                                        {"[1 for a in ", "]"},
                                                        {"[1 for ", " in x]"}}) {
    ExpectRefused("y = " + Repeated(open, kDeep) + "x" + Repeated(close, kDeep), "nests more than");
  }
  std::string blocks;
  for (int depth = 0; depth < 300; ++depth) blocks += std::string(depth, ' ') + "if 1:\n";
  ExpectRefused(blocks, "nests more than");
}

TEST(LimitTest, NestingWhileUnrolling) {
  ExpectRefused(CallChain(1000, "", ""), "nest more than");
  ExpectRefused(CallChain(20, Repeated("abs(", 150), Repeated(")", 150)), "nest more than");
  ExpectRefused("y = [1 " + Repeated("for a in [1] ", 1000) + "]", "nest more than");
  ExpectRefused("def make(): return lambda: make()()\ny = make()()", "nest more than");
}

TEST(LimitTest, Steps) {
  ExpectRefused("r = range(100000)\nfor i in r:\n  for j in r: pass", "steps");
  ExpectRefused("r = range(100000)\nfor i in r:\n  for j in r: y = std(x)", "steps");
  ExpectRefused(
      "f = abs\ndef twice(g): return lambda a: g(g(a))\n"
      "for i in range(60): f = twice(f)\ny = f(1)",
      "steps");
  ExpectRefused("y = 1\nfor i in range(8): y = [y] * 1000\ny = array(y)", "steps");
}

TEST(LimitTest, Operations) {
  ExpectRefused("y = x\nfor i in range(900000): y = layer_norm(y)", "more than 1000000 operations");
}

TEST(LimitTest, ListSize) {
  for (const char* text :
       {"y = range(10 ** 18)", "y = [1] * 10 ** 18", "y = split(x[:0], 10 ** 18)",
        "y = list(zeros(10 ** 12))", "a = [1]\nfor i in a: a.append(i)",
        "a = [1]\nfor i in range(99): a += a"}) {
    ExpectRefused(text, "a list has more than");
  }
  ExpectRefused("y = repeat([1, 2], [1, 10 ** 18])", "the counts add up to more than");
}

TEST(LimitTest, AListInsideItselfIsAnError) {
  EXPECT_TRUE(Fails("y = []\ny.append(y)", "levels of lists"));
  EXPECT_TRUE(Fails("a = []\na.append(a)\ny = a == a", "levels of lists"));
}

TEST(LimitTest, IntegersThatOverflowAreErrors) {
  for (const std::string number : {"2 ** 63", "3 ** 10 ** 18", "big + 1", "-big - 2", "big * 2",
                                   "(-big - 1) // -1", "-(-big - 1)", "abs(-big - 1)"}) {
    EXPECT_TRUE(Fails("big = 2 ** 62 - 1 + 2 ** 62\ny = " + number, "overflows int64"));
  }
  EXPECT_TRUE(Fails("y = int(1e19)", "does not fit int64"));
}

TEST(LimitTest, SizesThatOverflowAreErrors) {
  for (const std::string tensor :
       {"zeros((big, big))", "arange(-big, big)", "eye(big)", "tile(v, (big, big))",
        "repeat(v, big)", "pad(v, big)", "diag(v, -big)", "reshape(v, (big, big, -1))",
        "one_hot([0, 1], big)", "normal(big)", "zeros((2 ** 30, 1)) + zeros(2 ** 30)",
        "concat([zeros(2 ** 40)] * 2)", "zeros((2 ** 30, 1)) @ zeros((1, 2 ** 30))",
        "zeros((2, 2 ** 30))[zeros(2 ** 30, int32)]"}) {
    EXPECT_TRUE(Fails("big = 2 ** 62 - 1 + 2 ** 62\nv = ones(2)\ny = " + tensor, "is too large"));
  }
}

TEST(LimitTest, ExtremeIntegersAreOrdinaryBounds) {
  const std::string start = "big = 2 ** 62 - 1 + 2 ** 62\nlow = -big - 1\nv = arange(3)\ny = ";
  EXPECT_TRUE(
      Gives(start + "concat([v[low:big], v[big:low:low], roll(v, low)])", "[0, 1, 2, 2, 2, 0, 1]"));
  EXPECT_TRUE(Gives(start + "len(range(low, big, big))", "3"));
}

}  // namespace
}  // namespace gradwire::test

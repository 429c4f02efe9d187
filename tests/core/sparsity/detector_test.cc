#include "core/sparsity/detector.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "core/autodiff/forward.h"
#include "core/graph/primitives.h"
#include "core/reference/evaluate.h"
#include "core/sparsity/coloring.h"
#include "tests/support/harness.h"
#include "tests/support/random_graph.h"

namespace gradwire::sparsity {
namespace {

// A call's outputs, differentiated by its `by`, on the reference.
class Subject {
 public:
  explicit Subject(const test::Call& call) : trace_(test::Unroll(call).value()) {
    inputs_.assign(trace_.graph->inputs().size(), test::MakeTensor(DType::kInt64, {}, {0}));
    for (const auto& [name, value] : trace_.inputs) {
      inputs_[value.node().index] = call.tensors.at(name);
      if (!absl::c_linear_search(call.by, name)) continue;
      variables_.push_back({value, column_count_});
      column_count_ += value.element_count();
    }
  }

  const std::vector<Value>& outputs() const { return trace_.outputs; }

  absl::StatusOr<Pattern> Detect(Value output) const {
    const auto detector = Detector::Create(output, variables_, column_count_);
    if (!detector.ok()) return detector.status();
    std::vector<Value> guides;
    for (const Guide& guide : detector->guides()) guides.push_back(guide.value);
    return detector->Detect(reference::Evaluate(*trace_.graph, guides, inputs_).value());
  }

  // The derivative along the columns for which `chosen` is not 0.
  std::vector<double> Derivative(Value output, absl::Span<const double> chosen) const {
    std::vector<Seed> seeds;
    for (const auto& [value, first] : variables_) {
      const auto own =
          HostTensor::FromDoubles(value.type(), chosen.subspan(first, value.element_count()));
      seeds.push_back({value, trace_.graph->AddLiteral(own)});
    }
    const Value tangent = Tangents({output}, seeds)[0].value_or(FullLike(output, 0));
    return reference::Evaluate(*trace_.graph, {tangent}, inputs_).value()[0].ToDoubles();
  }

 private:
  Trace trace_;
  std::vector<HostTensor> inputs_;
  std::vector<Variable> variables_;
  int64_t column_count_ = 0;
};

absl::StatusOr<Pattern> PatternOf(const std::string& text, const Shape& shape) {
  const Subject subject({.text = text,
                         .tensors = {{"x", test::Random(1).Tensor(DType::kFloat64, shape)},
                                     {"i", test::MakeVector(DType::kInt64, {2, -4, 2})},
                                     {"m", test::MakeVector(DType::kBool, {1, 0, 0, 1})},
                                     {"c", test::MakeVector(DType::kFloat64, {0, 1, 0, 0})}},
                         .by = {"x"},
                         .outputs = {"f"}});
  return subject.Detect(subject.outputs()[0]);
}

// Each row's columns, for a vector `x` of 4, such as "01 2 -".
std::string Rows(const std::string& expression) {
  const Pattern pattern = PatternOf("f = " + expression, {4}).value();
  std::string text;
  for (int32_t row = 0; row < pattern.row_count(); ++row) {
    absl::StrAppend(&text, row == 0 ? "" : " ", pattern.Row(row).empty() ? "-" : "");
    for (const int32_t column : pattern.Row(row)) absl::StrAppend(&text, column);
  }
  return text;
}

TEST(DetectorTest, EachPrimitiveMovesDependenceAsItMovesElements) {
  EXPECT_EQ(Rows("sin(x) * x[::-1]"), "03 12 12 03");
  EXPECT_EQ(Rows("x.reshape(2, 2).T"), "0 2 1 3");
  EXPECT_EQ(Rows("x[:2, None] + x[2:]"), "02 03 12 13");
  EXPECT_EQ(Rows("concat([x[2:], c[:1], x[:1]])"), "2 3 - 0");
  EXPECT_EQ(Rows("max(x.reshape(2, 2), axis=0)"), "02 13");
  EXPECT_EQ(Rows("x[i]"), "2 0 2");
  EXPECT_EQ(Rows("x.at[i].add(x[1:])"), "02 1 123 3");
  EXPECT_EQ(Rows("x.reshape(2, 2) @ c.reshape(2, 2)"), "01 01 23 23");
  EXPECT_EQ(Rows("c.reshape(2, 2) @ x.reshape(2, 2)"), "02 13 02 13");
  EXPECT_EQ(Rows("x.reshape(2, 1, 2) @ x.reshape(2, 2, 1)"), "01 23");
  EXPECT_EQ(Rows("sum(x[:0]) + x[:1]"), "0");
}

TEST(DetectorTest, WhatHasNoDerivativeAddsNoEntry) {
  EXPECT_EQ(Rows("x * floor(sum(x)) + stop_gradient(x[0]) + (x[1] > 0) + sign(x[2])"), "0 1 2 3");
  EXPECT_EQ(Rows("c + round(x)"), "- - - -");
}

TEST(DetectorTest, EntriesThatHappenToBeZeroStay) {
  for (const char* factor : {"c", "0", "m", "arange(4)", "(c > 0)"}) {
    EXPECT_EQ(Rows(absl::StrCat("x * ", factor)), "0 1 2 3") << factor;
  }
  EXPECT_EQ(Rows("where(m, x, x[0])"), "0 01 02 03");
  EXPECT_EQ(Rows("where(x > 0, x, x[0])"), "0 01 02 03");
}

TEST(DetectorTest, ConstantsAndIndicesGiveStructure) {
  EXPECT_EQ(Rows("(x * x[0]).at[2].set(x[3])"), "0 01 3 03");
  EXPECT_EQ(Rows("x.at[i].set(x[1:])"), "2 1 3 3");
  EXPECT_EQ(Rows("where(arange(4) < 2, x, x[0])"), "0 1 0 0");
  EXPECT_EQ(Rows("x.reshape(2, 2)[arange(2), i[:2] // 4]"), "0 3");
  EXPECT_EQ(Rows("sum(one_hot(i, 4) * x, axis=1)"), "2 0 2");
  EXPECT_EQ(Rows("(eye(4) - 2 * eye(4, k=1)) @ x"), "01 12 23 3");
  EXPECT_EQ(Rows("x @ (eye(4) - 2 * eye(4, k=1))"), "0 01 12 23");
}

TEST(DetectorTest, NoRowOfARandomGraphDependsOnAColumnOutsideThePattern) {
  int64_t rows_checked = 0;
  for (uint64_t seed = 0; seed < 150; ++seed) {
    const test::Call call = test::RandomGraph(seed, {.max_elements = 24, .float64_only = true});
    const Subject subject(call);
    test::Random random(seed);
    for (const Value output : subject.outputs()) {
      if (output.dtype() != DType::kFloat64) continue;
      const Pattern pattern = subject.Detect(output).value();
      for (int32_t row = 0; row < pattern.row_count(); ++row) {
        std::vector<double> others(pattern.column_count);
        for (double& each : others) each = random.Real(1, 2);
        for (const int32_t column : pattern.Row(row)) others[column] = 0;
        ASSERT_EQ(subject.Derivative(output, others)[row], 0) << call;
        rows_checked += Count(pattern.Row(row)) < pattern.column_count ? 1 : 0;
      }
    }
  }
  EXPECT_GT(rows_checked, 300);
}

TEST(DetectorTest, TheBrusselatorHasSixEntriesARowInAtMostSixteenColors) {
  const std::string text =
      "d = roll(x, 1, axis=1) + roll(x, -1, axis=1) + roll(x, 1, axis=2) + roll(x, -1, axis=2)\n"
      "r = x[0] ** 2 * x[1]\n"
      "f = 10 * (d - 4 * x) + stack([1 + r - 4.4 * x[0], 3.4 * x[0] - r])";
  for (const int64_t size : {5, 48, 101, 256}) {
    const Pattern pattern = PatternOf(text, {2, size, size}).value();
    EXPECT_EQ(pattern.entry_count(), 6 * 2 * size * size);
    EXPECT_LE(Color(pattern)->color_count, 16) << size;
  }
}

TEST(DetectorTest, ADensePatternIsRefusedWithoutBeingBuilt) {
  EXPECT_THAT(PatternOf("f = x / sum(x)", {500'000}).status().ToString(),
              testing::HasSubstr("has 250000000000 entries"));
  EXPECT_THAT(PatternOf("f = sum(x[:, None] * x, axis=1)", {500'000}).status().ToString(),
              testing::HasSubstr("a value of shape (500000, 500000)"));
}

}  // namespace
}  // namespace gradwire::sparsity

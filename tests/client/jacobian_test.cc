#include "tests/client/fixture.h"

namespace gradwire::client {
namespace {

using JacobianTest = Fixture;

Tensor Integers(const std::vector<int32_t>& values) {
  return Tensor::Of<int32_t>({std::ssize(values)}, values);
}

TEST_F(JacobianTest, IsByTheTrainableAndInlineTensorsOfParams) {
  const JacobianResult result =
      graph_.Jacobian({params_, {"x", Vector({3, 4})}}, {}, {.output = "y", .outputs = {"loss"}})
          .value();
  EXPECT_THAT(result.values.value().shape(), ElementsAre(2, 4));
  EXPECT_THAT(Values(result.values), ElementsAre(3, 0, 1, 0, 0, 4, 0, 2));
  EXPECT_EQ(result.columns.at(1).name, "x");
  EXPECT_EQ(result.columns.at(1).start, 2);
  EXPECT_THAT(Values(result.outputs.at("loss")), ElementsAre(11));
}

TEST_F(JacobianTest, AKnownPatternIsNotSentAgain) {
  JacobianOptions options = {.wrt = {"w", "x"}, .format = MatrixFormat::kCsr};
  const JacobianResult first = graph_.Hessian(params_, {{"x", Vector({3, 4})}}, options).value();
  EXPECT_THAT(Values<int32_t>(first.pattern.value().offsets), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT(Values<int32_t>(first.pattern.value().indices), ElementsAre(2, 3, 0, 1));

  options.known_pattern = first.pattern;
  const JacobianResult second = graph_.Hessian(params_, {{"x", Vector({5, 6})}}, options).value();
  EXPECT_THAT(Values(second.values), ElementsAre(1, 1, 1, 1));
  EXPECT_EQ(second.pattern.value().indices.bytes().data(),
            first.pattern.value().indices.bytes().data());
}

TEST_F(JacobianTest, TakesAPatternAndColorsAndWritesIntoATensor) {
  const Parameters held =
      client_.CreateParameters({{"j", Vector({0, 0})}}, {.frozen = {"j"}}).value();
  JacobianOptions options = {.output = "y",
                             .format = MatrixFormat::kCsc,
                             .pattern = {{2, 2, Integers({0, 1, 2}), Integers({0, 1})}},
                             .colors = {{Integers({0, 1}), /*of_rows=*/true}},
                             .into = {{held, "j"}}};
  const JacobianResult result = graph_.Jacobian(params_, {{"x", Vector({3, 4})}}, options).value();
  EXPECT_TRUE(result.reverse_mode);
  EXPECT_EQ(result.color_count, 2);
  EXPECT_THAT(Fetch(held, "j"), ElementsAre(3, 4));

  options.pattern = {2, 2, Integers({0, 1, 2}), Integers({1, 0})};
  EXPECT_THAT(MessageOf(graph_.Jacobian(params_, {{"x", Vector({5, 6})}}, options)),
              HasSubstr("the pattern is wrong"));
  EXPECT_THAT(Fetch(held, "j"), ElementsAre(3, 4));
}

TEST_F(JacobianTest, LargeInputsAndResultsGoInChunksAndLeaveNothingBehind) {
  const Graph graph = client_.CreateGraph("f = u * u").value();
  const std::vector<float> u(1'100'000, 3);
  const int64_t before = HandleCount();
  const JacobianResult result =
      graph.Jacobian({{"u", Vector(u)}}, {}, {.format = MatrixFormat::kCsr, .outputs = {"f"}})
          .value();
  EXPECT_TRUE(Values(result.values) == std::vector<float>(u.size(), 6));
  EXPECT_TRUE(Values(result.outputs.at("f")) == std::vector<float>(u.size(), 9));
  EXPECT_EQ(result.pattern.value().column_count, std::ssize(u));
  EXPECT_TRUE(result.versions.empty());
  EXPECT_EQ(HandleCount(), before);
}

}  // namespace
}  // namespace gradwire::client

#include <cmath>

#include "tests/core/engine/fixture.h"

namespace gradwire {
namespace {

class OptimizerTest : public EngineTest {
 protected:
  // The expected values are PyTorch 2.16's, for the same losses in float64. `b` has a gradient only
  // at every third step, so it also tests that each parameter counts its own steps.
  void ExpectAfter20Steps(const UpdateRule& rule, const Numbers& w, double b) {
    const auto parameters = Parameters(
        {{"w", Vector({1, -2}, DType::kFloat64)}, {"b", Vector({0.5}, DType::kFloat64)}});
    const OptimizerRef optimizer = Must(Optimizer::Create(parameters, rule));
    for (int i = 0; i < 20; ++i) {
      const std::string text = i % 3 == 2 ? "loss = sum(w * w * w * w / 8) + sum(b * b)"
                                          : "loss = sum(w * w * w * w / 8)";
      EXPECT_EQ(Must(Step(optimizer, Gradient(text, parameters))).version, i + 1);
    }
    const Contents found = Read(parameters);
    EXPECT_NEAR(found.at("w")[0], w[0], 1e-12);
    EXPECT_NEAR(found.at("w")[1], w[1], 1e-12);
    EXPECT_NEAR(found.at("b")[0], b, 1e-12);
  }

  // A gradient of `slope` for `w`.
  GradientsRef Slope(const ParametersRef& parameters, double slope, Weight weight = {}) {
    return Gradient("loss = sum(w * slope)", parameters, {{"slope", Vector({slope})}}, weight);
  }

  static double W(const ParametersRef& parameters) { return Read(parameters).at("w")[0]; }
};
INSTANTIATE_ON_EACH_DEVICE(OptimizerTest);

TEST_P(OptimizerTest, PlainSgdFollowsPyTorch) {
  ExpectAfter20Steps(Sgd{.learning_rate = 0.1}, {0.5691740441230854, -0.6407137637216299},
                     0.131072);
}

TEST_P(OptimizerTest, MomentumFollowsPyTorch) {
  ExpectAfter20Steps(Sgd{.learning_rate = 0.1, .momentum = 0.9, .weight_decay = 0.05},
                     {-0.4632167799505594, -0.8810231387409018}, -0.3581864896395235);
}

TEST_P(OptimizerTest, NesterovFollowsPyTorch) {
  ExpectAfter20Steps(
      Sgd{.learning_rate = 0.1, .momentum = 0.9, .nesterov = true, .weight_decay = 0.05},
      {-0.33676606768801765, 0.025852387049363976}, -0.19586641099572272);
}

TEST_P(OptimizerTest, AdamWFollowsPyTorch) {
  ExpectAfter20Steps(AdamW(), {0.9798751162419592, -1.9796385482187087}, 0.49397164936601);
  ExpectAfter20Steps(
      AdamW{
          .learning_rate = 0.05, .beta1 = 0.8, .beta2 = 0.95, .epsilon = 1e-3, .weight_decay = 0.1},
      {0.298939569394609, -1.044232609234953}, 0.1997602982806076);
}

TEST_P(OptimizerTest, AbsentGradientDiffersFromZero) {
  const auto parameters = Parameters({{"w", Vector({1})}, {"b", Vector({1})}});
  const auto optimizer =
      Must(Optimizer::Create(parameters, Sgd{.learning_rate = 0.1, .momentum = 0.9}));
  Must(Step(optimizer, Slope(parameters, 1)));
  Must(Step(optimizer, Gradient("loss = sum(b)", parameters)));
  EXPECT_FLOAT_EQ(W(parameters), 0.9);
  Must(Step(optimizer, Slope(parameters, 0)));
  EXPECT_FLOAT_EQ(W(parameters), 0.81);
}

TEST_P(OptimizerTest, ParameterFrozenAfterItsGradientIsLeftAlone) {
  const auto parameters = Parameters({{"w", Vector({1})}});
  const GradientsRef gradients = Slope(parameters, 1);
  Must(Commit([&](Transaction& change) { return SetTrainable(parameters, {}, false, change); }));
  Must(Step(Must(Optimizer::Create(parameters, AdamW())), gradients));
  EXPECT_EQ(W(parameters), 1);
}

TEST_P(OptimizerTest, StepAveragesAndClearsAndThenHasNothingToApply) {
  const auto parameters = Parameters({{"w", Vector({1})}});
  const auto optimizer = Must(Optimizer::Create(parameters, Sgd{.learning_rate = 0.25}));
  const GradientsRef total = Slope(parameters, 2, 8.0);
  EXPECT_EQ(Must(Step(optimizer, total, {.average = true, .clear = true})).applied.weight, 8);
  EXPECT_EQ(W(parameters), 0.5);
  EXPECT_EQ(Read(total), Contents());
  EXPECT_TRUE(FailedWith(Step(optimizer, total).status(), Reason::kEmptyGradients, "is empty"));
  EXPECT_EQ(parameters->Snapshot()->version, 1);
}

TEST_P(OptimizerTest, NewRateCompilesNothingAndTakesOneTransfer) {
  const auto parameters = Parameters({{"w", Vector({1})}});
  const auto optimizer = Must(Optimizer::Create(parameters, Sgd{.learning_rate = 0.25}));
  const GradientsRef gradients = Slope(parameters, 1);
  Must(Step(optimizer, gradients));
  CallStats stats;
  Must(Step(optimizer, gradients, {.learning_rate = 0.5}, &stats));
  EXPECT_EQ(W(parameters), 0.25);
  EXPECT_EQ(stats.compile_seconds, 0);
  EXPECT_LE(stats.transfers, 1);
}

TEST_P(OptimizerTest, StepsTooSmallForSixteenBitsAddUpInTheMaster) {
  const auto parameters = Parameters({{"w", Vector({1}, DType::kBFloat16)}});
  const auto optimizer = Must(Optimizer::Create(parameters, Sgd{.learning_rate = 1.0 / 1024}));
  const GradientsRef gradients = Slope(parameters, 1);
  Must(Step(optimizer, gradients));
  EXPECT_EQ(W(parameters), 1);
  for (int i = 1; i < 16; ++i) Must(Step(optimizer, gradients));
  EXPECT_EQ(W(parameters), 1 - 16.0 / 1024);
}

TEST_P(OptimizerTest, MasterYieldsToAnotherWriter) {
  const auto parameters = Parameters({{"w", Vector({1}, DType::kBFloat16)}});
  const auto first = Must(Optimizer::Create(parameters, Sgd{.learning_rate = 0.25}));
  const auto second = Must(Optimizer::Create(parameters, Sgd{.learning_rate = 2}));
  for (const OptimizerRef& optimizer : {first, second, first}) {
    Must(Step(optimizer, Slope(parameters, 1)));
  }
  EXPECT_EQ(W(parameters), -1.5);
}

TEST_P(OptimizerTest, AdamOnFloat16WithAZeroGradientStaysFinite) {
  const auto parameters = Parameters({{"w", Vector({1}, DType::kFloat16)}});
  Must(Step(Must(Optimizer::Create(parameters, AdamW())), Slope(parameters, 0)));
  EXPECT_EQ(W(parameters), 1);
}

TEST_P(OptimizerTest, BadSettingsAndForeignGradientsAreRefused) {
  const auto parameters = Parameters({{"w", Vector({1})}});
  const auto refuses = [&](const UpdateRule& rule, absl::string_view setting) {
    return FailedWith(Optimizer::Create(parameters, rule).status(), Reason::kInvalidRequest,
                      setting);
  };
  EXPECT_TRUE(refuses(Sgd{.learning_rate = -1}, "learning_rate"));
  EXPECT_TRUE(refuses(Sgd{.nesterov = true}, "nesterov"));
  EXPECT_TRUE(refuses(AdamW{.beta2 = 1}, "beta2"));
  EXPECT_TRUE(refuses(AdamW{.epsilon = NAN}, "epsilon"));
  const auto optimizer = Must(Optimizer::Create(Parameters({{"w", Vector({1, 2})}}), Sgd()));
  EXPECT_TRUE(FailedWith(Step(optimizer, Slope(parameters, 1)).status(),
                         Reason::kParametersMismatch,
                         "'w' of float32(1,) where 'w' of float32(2,)"));
}

}  // namespace
}  // namespace gradwire

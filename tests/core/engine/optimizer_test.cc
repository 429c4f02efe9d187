#include "tests/core/engine/fixture.h"

namespace gradwire {
namespace {

class OptimizerTest : public EngineTest {
 protected:
  // A gradient of `slope` for `w`.
  GradientsRef Slope(const ParametersRef& parameters, double slope, Weight weight = {}) {
    return Gradient("loss = sum(w * slope)", parameters, {{"slope", Vector({slope})}}, weight);
  }

  static double W(const ParametersRef& parameters) { return Read(parameters).at("w")[0]; }
};
INSTANTIATE_ON_EACH_DEVICE(OptimizerTest);

TEST_P(OptimizerTest, StepAveragesAndClearsAndThenHasNothingToApply) {
  const auto parameters = Parameters({{"w", Vector({1})}});
  const auto optimizer = NewOptimizer(parameters, Sgd(0.25));
  const GradientsRef total = Slope(parameters, 2, 8.0);
  EXPECT_EQ(Must(Step(optimizer, total, {.average = true, .clear = true})).applied.weight, 8);
  EXPECT_EQ(W(parameters), 0.5);
  EXPECT_EQ(Read(total), Contents());
  EXPECT_TRUE(FailedWith(Step(optimizer, total).status(), Reason::kEmptyGradients, "is empty"));
  EXPECT_EQ(parameters->Snapshot()->version, 1);
}

TEST_P(OptimizerTest, NewRateCompilesNothingAndTakesOneTransfer) {
  const auto parameters = Parameters({{"w", Vector({1})}});
  const auto optimizer = NewOptimizer(parameters, Sgd(0.25));
  const GradientsRef gradients = Slope(parameters, 1);
  Must(Step(optimizer, gradients));
  CallStats stats;
  Must(Step(optimizer, gradients, {.settings = {{{"lr", 0.5}}}}, &stats));
  EXPECT_EQ(W(parameters), 0.25);
  EXPECT_EQ(stats.compile_seconds, 0);
  EXPECT_LE(stats.transfers, 1);
}

TEST_P(OptimizerTest, StepsTooSmallForSixteenBitsAddUpInTheMaster) {
  const auto parameters = Parameters({{"w", Vector({1}, DType::kBFloat16)}});
  const auto optimizer = NewOptimizer(parameters, Sgd(1.0 / 1024));
  const GradientsRef gradients = Slope(parameters, 1);
  Must(Step(optimizer, gradients));
  EXPECT_EQ(W(parameters), 1);
  for (int i = 1; i < 16; ++i) Must(Step(optimizer, gradients));
  EXPECT_EQ(W(parameters), 1 - 16.0 / 1024);
}

TEST_P(OptimizerTest, MasterYieldsToAnotherWriter) {
  const auto parameters = Parameters({{"w", Vector({1}, DType::kBFloat16)}});
  const auto first = NewOptimizer(parameters, Sgd(0.25));
  const auto second = NewOptimizer(parameters, Sgd(2));
  for (const OptimizerRef& optimizer : {first, second, first}) {
    Must(Step(optimizer, Slope(parameters, 1)));
  }
  EXPECT_EQ(W(parameters), -1.5);
}

TEST_P(OptimizerTest, ForeignGradientsAreRefused) {
  const auto parameters = Parameters({{"w", Vector({1})}});
  const auto optimizer = NewOptimizer(Parameters({{"w", Vector({1, 2})}}), Sgd(1));
  EXPECT_TRUE(FailedWith(Step(optimizer, Slope(parameters, 1)).status(),
                         Reason::kParametersMismatch,
                         "'w' of float32(1,) where 'w' of float32(2,)"));
}

TEST_P(OptimizerTest, SparseStepWritesInPlaceUnlessSomethingElseSeesTheTable) {
  const auto parameters = Parameters({{"w", Vector(Numbers(2000))}});
  const auto optimizer = NewOptimizer(parameters, Sgd(1));
  const GradientsRef first_row = Gradient("loss = sum(w[[0, 0]])", parameters);
  const auto address = [&] { return parameters->Snapshot()->buffers[0]->address(); };
  const uintptr_t original = address();
  Must(Step(optimizer, first_row));
  EXPECT_EQ(address(), original);

  const auto of_running_call = parameters->Snapshot();
  Must(Step(optimizer, first_row));
  const ParametersRef clone = Must(Clone(*parameters->schema(), *parameters->Snapshot()));
  Must(Step(optimizer, first_row));
  EXPECT_EQ(W(Must(Clone(*parameters->schema(), *of_running_call))), -2);
  EXPECT_EQ(W(clone), -4);
  EXPECT_EQ(W(parameters), -6);
}

}  // namespace
}  // namespace gradwire

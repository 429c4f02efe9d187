#include <functional>
#include <thread>

#include "tests/core/engine/fixture.h"

namespace gradwire {
namespace {

using ConcurrencyTest = EngineTest;
INSTANTIATE_ON_EACH_DEVICE(ConcurrencyTest);

constexpr int kRounds = 100;

// Runs each job kRounds times on a thread of its own.
void RunTogether(const std::vector<std::function<void()>>& jobs) {
  std::vector<std::jthread> threads;
  threads.reserve(jobs.size());
  for (const auto& job : jobs) {
    threads.emplace_back([&job] {
      for (int i = 0; i < kRounds; ++i) job();
    });
  }
}

TEST_P(ConcurrencyTest, EveryContributionIsAppliedOnceWhileOthersStep) {
  const auto parameters = Parameters({{"w", Vector({0})}});
  const GradientsRef total = Must(NewAccumulator(parameters));
  Call call = Backward("loss = sum(w)", {parameters});
  call.backward->targets[0].into = total;
  const auto contribute = [&] { EXPECT_TRUE(Execute(call).ok()); };
  const auto step = [&, optimizer = NewOptimizer(parameters, Sgd(1))] {
    const absl::Status status = Step(optimizer, total, {.clear = true}).status();
    EXPECT_TRUE(status.ok() || ReasonOf(status) == Reason::kEmptyGradients) << status;
  };
  RunTogether({contribute, contribute, contribute, step, step});
  step();
  EXPECT_EQ(Read(parameters), (Contents{{"w", {-3 * kRounds}}}));
}

TEST_P(ConcurrencyTest, CallSeesTheOneVersionThatItReports) {
  const auto parameters = Parameters({{"a", Vector({0})}, {"b", Vector({0})}});
  const GradientsRef downhill = Gradient("loss = -sum(a + b)", parameters);
  const OptimizerRef optimizer = NewOptimizer(parameters, Sgd(1));
  const Call call = Forward("y = 1000 * a + b", {parameters});
  const auto step = [&] { EXPECT_TRUE(Step(optimizer, downhill).ok()); };
  const auto look = [&] {
    const CallResult result = Must(Execute(call));
    EXPECT_EQ(ContentsOf(result.outputs.fetched).at("y")[0], 1001 * result.versions[0]);
  };
  RunTogether({step, step, look});
  EXPECT_EQ(parameters->Snapshot()->version, 2 * kRounds);
}

TEST_P(ConcurrencyTest, CallSeesOneVersionOfATableThatIsSteppedInPlace) {
  const auto parameters = Parameters({{"w", Vector(Numbers(2000))}});
  const GradientsRef downhill = Gradient("loss = -sum(w[[0, 1999]])", parameters);
  const OptimizerRef optimizer = NewOptimizer(parameters, Sgd(1));
  const Call call = Forward("y = sum(w)", {parameters});
  const auto look = [&] {
    const CallResult result = Must(Execute(call));
    EXPECT_EQ(ContentsOf(result.outputs.fetched).at("y")[0], 2 * result.versions[0]);
  };
  RunTogether({[&] { EXPECT_TRUE(Step(optimizer, downhill).ok()); }, look, look});
}

TEST_P(ConcurrencyTest, OppositeOrdersOfAccumulatorsDoNotDeadlock) {
  const auto parameters = Parameters({{"w", Vector({0})}});
  const GradientsRef first = Must(NewAccumulator(parameters));
  const GradientsRef second = Must(NewAccumulator(parameters));
  Call forwards = Backward("loss = sum(w)", {parameters});
  Call backwards = forwards;
  forwards.backward->targets = {{.parameters = parameters, .into = first},
                                {.parameters = parameters, .into = second}};
  backwards.backward->targets = {forwards.backward->targets[1], forwards.backward->targets[0]};
  RunTogether({[&] { EXPECT_TRUE(Execute(forwards).ok()); },
               [&] { EXPECT_TRUE(Execute(backwards).ok()); }});
  EXPECT_EQ(Read(first), (Contents{{"w", {2 * kRounds}}}));
  EXPECT_EQ(Read(second), Read(first));
}

}  // namespace
}  // namespace gradwire

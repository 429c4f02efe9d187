// The C++ client against a real server process.
#include "gradwire/client.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/clock.h"

namespace gradwire::client {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class ServerProcess {
 public:
  ServerProcess() {
    int output[2];
    if (pipe(output) != 0) return;
    id_ = fork();
    if (id_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);  // A test that crashes must not leave it behind.
      dup2(output[1], STDOUT_FILENO);
      execl(GRADWIRE_SERVER_PATH, GRADWIRE_SERVER_PATH, "--device=cpu", "--listen=127.0.0.1:0",
            "--metrics-listen=off", nullptr);
      _exit(127);
    }
    close(output[1]);
    FILE* announcement = fdopen(output[0], "r");
    char address[64];
    if (fscanf(announcement, "%*s listening grpc=%63s", address) == 1) address_ = address;
    fclose(announcement);
  }

  ~ServerProcess() { Stop(); }

  void Stop() {
    if (id_ <= 0) return;
    kill(id_, SIGKILL);
    waitpid(id_, nullptr, 0);
    id_ = 0;
  }

  const std::string& address() const { return address_; }

 private:
  pid_t id_ = 0;
  std::string address_;
};

Tensor Vector(const std::vector<float>& values) {
  return Tensor::Of<float>({std::ssize(values)}, values);
}

// `value()` throws on a failure, which fails the test with the status's message.
std::vector<float> Values(const std::optional<Tensor>& tensor) {
  return tensor.value().ToVector<float>().value();
}

template <typename Set>
std::vector<float> Fetch(const absl::StatusOr<Set>& set, const std::string& name) {
  return Values(set.value().Fetch({name}).value().at(name));
}

class ClientTest : public ::testing::Test {
 protected:
  GradientSet GradientAt(const std::vector<float>& x, const GradientOptions& options = {}) {
    return graph_.Gradient(params_, {{"x", Vector(x)}}, options).value().grads.at(0);
  }

  ServerProcess server_;
  const Client client_ = Client::Connect(server_.address()).value();
  const Parameters params_ =
      client_.CreateParameters({{"w", Vector({1, 2})}, {"s", Vector({1})}}, {"s"}).value();
  const Graph graph_ = client_.CreateGraph("y = w * x * s\nloss = sum(y)").value();
};

TEST_F(ClientTest, GradientHasTheValueTheEntriesAndTheCost) {
  const GradientResult result = graph_.Gradient(params_, {{"x", Vector({3, 4})}}).value();
  const GradientMap grads = result.grads.at(0).Fetch().value();
  EXPECT_THAT(Values(result.outputs.at("loss")), ElementsAre(11));
  EXPECT_THAT(Values(grads.at("w")), ElementsAre(3, 4));
  EXPECT_FALSE(grads.at("s").has_value());
  EXPECT_GE(result.stats.launches, 1);
  EXPECT_EQ(result.stats.device, "cpu");
}

TEST_F(ClientTest, OneCallGivesTheGradientByInlineTensors) {
  const GradientResult result =
      client_.Gradient("y = w * w", {{"w", Vector({1, 2})}}, {}, {.cotangent = Vector({1, 10})})
          .value();
  EXPECT_THAT(Values(result.input_grads.at("w")), ElementsAre(2, 40));
}

TEST_F(ClientTest, AccumulatesWeightedMicroBatchesAndSteps) {
  const GradientSet total = params_.CreateAccumulator().value();
  GradientAt({8, 0}, {.into = total});
  GradientAt({0, 4}, {.into = total, .weight = 3});
  EXPECT_THAT(Fetch(total.Mean(), "w"), ElementsAre(2, 3));

  const Optimizer optimizer = params_.CreateOptimizer(Sgd{.learning_rate = 0.5}).value();
  const StepResult step = optimizer.Step(total, {.average = true, .clear = true}).value();
  EXPECT_EQ(step.contributions.weight, 4);
  EXPECT_EQ(total.Describe().value().count, 0);
  EXPECT_THAT(Fetch<Parameters>(params_, "w"), ElementsAre(0, 0.5));
}

TEST_F(ClientTest, AdamWsFirstStepIsTheRateAgainstTheSign) {
  const AdamW rule{.learning_rate = 0.25, .epsilon = 0, .weight_decay = 0};
  ASSERT_TRUE(params_.CreateOptimizer(rule).value().Step(GradientAt({8, -2})).ok());
  EXPECT_THAT(Fetch<Parameters>(params_, "w"),
              ElementsAre(::testing::FloatEq(0.75), ::testing::FloatEq(2.25)));
}

TEST_F(ClientTest, SetsAddSubtractAndScale) {
  const GradientSet a = GradientAt({1, 2});
  const GradientSet b = GradientAt({10, 20});
  EXPECT_THAT(Fetch(a + b, "w"), ElementsAre(11, 22));
  EXPECT_THAT(Fetch(a - b, "w"), ElementsAre(-9, -18));
  EXPECT_THAT(Fetch(3 * a, "w"), ElementsAre(3, 6));
  ASSERT_TRUE(a.Add(b, 0.5).ok());
  ASSERT_TRUE(a.Scale(2).ok());
  EXPECT_THAT(Fetch<GradientSet>(a, "w"), ElementsAre(12, 24));
}

TEST_F(ClientTest, EachTargetHasItsOwnNamesAndWeight) {
  const Parameters other = client_.InitializeParameters("w = ones(2)\nv = ones(2)").value();
  const GradientOptions options{
      .targets = {{.parameters = other, .names = {"v"}, .weight_output = "n"}, {params_}},
      .run = {.constants = {{"k", 3}}}};
  const GradientResult result = client_
                                    .Gradient("n = sum(w)\nloss = k * sum(w * other.w * other.v)",
                                              {params_, {"other", other}}, {}, options)
                                    .value();
  EXPECT_THAT(Fetch<GradientSet>(result.grads.at(0), "v"), ElementsAre(9, 18));
  EXPECT_FALSE(result.grads.at(0).Fetch().value().at("w").has_value());
  EXPECT_THAT(Fetch<GradientSet>(result.grads.at(1), "w"), ElementsAre(3, 3));
}

TEST_F(ClientTest, EvaluateKeepsOutputsAndUpdatesFrozenTensors) {
  const RunOptions options{.keep = {"y"}, .updates = {{params_, "s", "twice"}}};
  const Graph graph = client_.CreateGraph("y = w + s\ntwice = 2 * s").value();
  const RunResult result = graph.Evaluate(params_, {}, options).value();
  EXPECT_THAT(Fetch<Parameters>(result.kept.value(), "y"), ElementsAre(2, 3));
  EXPECT_THAT(Fetch<Parameters>(params_, "s"), ElementsAre(2));
}

TEST_F(ClientTest, DroppedHandlesAreReleasedByTheNextCallThatSucceeds) {
  const int64_t handle_count = client_.Info().value().handle_count;
  for (int i = 0; i < 20; ++i) GradientAt({1, 2});
  EXPECT_EQ(client_.Info().value().handle_count, handle_count + 1);
  ASSERT_FALSE(graph_.Evaluate(params_).ok());
  ASSERT_TRUE(params_.Fetch().ok());
  EXPECT_EQ(client_.Info().value().handle_count, handle_count);
}

TEST_F(ClientTest, TheLeaseLastsUntilTheLastHandleIsGone) {
  {
    const Graph graph = Client::Connect(server_.address(), {.lease_ttl = absl::Seconds(2)})
                            .value()
                            .CreateGraph("y = 1")
                            .value();
    absl::SleepFor(absl::Seconds(3));
    EXPECT_TRUE(graph.Evaluate({}).ok());
  }
  EXPECT_EQ(client_.Info().value().lease_count, 1);
}

TEST_F(ClientTest, AFailureHasTheServersCodeAndReason) {
  ASSERT_TRUE(params_.Release().ok());
  const absl::Status status = params_.Fetch().status();
  EXPECT_EQ(status.code(), absl::StatusCode::kNotFound);
  EXPECT_EQ(ErrorReason(status), "HANDLE_NOT_FOUND");
}

TEST_F(ClientTest, TensorsMayExceedGrpcsDefaultLimit) {
  const std::vector<float> values(3'000'000, 0.5);
  EXPECT_TRUE(Fetch(client_.CreateParameters({{"x", Vector(values)}}), "x") == values);
}

TEST_F(ClientTest, AStoppedServerIsUnavailableAndNamed) {
  server_.Stop();
  const absl::Status status = params_.Fetch().status();
  EXPECT_EQ(status.code(), absl::StatusCode::kUnavailable);
  EXPECT_THAT(std::string(status.message()), HasSubstr(server_.address()));
}

TEST(TensorTest, ElementsComeOutOnlyAsTheirOwnType) {
  EXPECT_EQ(Vector({1}).ToVector<double>().status().message(),
            "the tensor holds float32, not float64");
}

}  // namespace
}  // namespace gradwire::client

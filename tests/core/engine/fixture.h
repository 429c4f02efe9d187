#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "core/engine/algebra.h"
#include "core/engine/compute.h"
#include "core/engine/errors.h"
#include "core/engine/optimizer_step.h"

namespace gradwire {

using Numbers = std::vector<double>;
// A set's contents by name. Absent gradients are left out.
using Contents = std::map<std::string, Numbers>;
using NamedTensors = std::vector<std::pair<std::string, HostTensor>>;

HostTensor Vector(const Numbers& values, DType dtype = DType::kFloat32);
Contents ContentsOf(const std::vector<FetchedTensor>& tensors);

// Throws an error, which fails the test.
template <typename Value>
Value Must(absl::StatusOr<Value> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

testing::AssertionResult FailedWith(const absl::Status& status, Reason reason,
                                    absl::string_view words);

// Runs on each device that the build has. The operations commit when they succeed.
class EngineTest : public testing::TestWithParam<std::string> {
 public:
  static std::vector<std::string> Devices();

 protected:
  // One for each device, shared by the tests so that they share compiled kernels.
  static Engine& EngineOn(const std::string& device);
  static Engine& engine() { return EngineOn(GetParam()); }

  static ParametersRef Parameters(const NamedTensors& tensors, const Names& frozen = {});
  static Contents Read(const ParametersRef& parameters);
  static Contents Read(const GradientsRef& gradients);

  // The calls' views stay valid until the test ends.
  TensorView View(HostTensor tensor);
  // Fetches the default output.
  Call Forward(const std::string& text, const std::vector<ParametersRef>& sets,
               const NamedTensors& inputs = {});
  // Also differentiates it by each set.
  Call Backward(const std::string& text, const std::vector<ParametersRef>& sets,
                const NamedTensors& inputs = {});
  GradientsRef Gradient(const std::string& text, const ParametersRef& parameters,
                        const NamedTensors& inputs = {}, Weight weight = {});

  template <typename Operation>
  static auto Commit(const Operation& operation, CallStats* stats = nullptr) {
    Transaction transaction;
    auto result = operation(transaction);
    if (result.ok()) transaction.Commit();
    if (stats != nullptr) *stats = transaction.stats();
    return result;
  }

  static absl::StatusOr<CallResult> Execute(const Call& call, CallStats* stats = nullptr);
  static GradientsRef Average(const GradientsRef& gradients);
  static OptimizerRef NewOptimizer(const ParametersRef& parameters, RuleDefinition rule);
  static RuleDefinition Sgd(double lr) { return {.name = "sgd", .settings = {{"lr", lr}}}; }
  static absl::StatusOr<Stepped> Step(const OptimizerRef& optimizer, const GradientsRef& gradients,
                                      const StepOptions& options = {}, CallStats* stats = nullptr);

 private:
  std::deque<std::string> held_;
};

#define INSTANTIATE_ON_EACH_DEVICE(Suite)                                            \
  INSTANTIATE_TEST_SUITE_P(Devices, Suite, testing::ValuesIn(EngineTest::Devices()), \
                           [](const auto& device) { return device.param; })

}  // namespace gradwire

#include "core/engine/update_rules.h"

#include <cmath>

#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

// In the order in which AddNumbers adds them.
enum SgdNumber { kRate, kMomentum, kDecay };
enum AdamNumber { kShrink, kMeanGain, kSquareKeep, kSquareGain, kRootBias, kEpsilon, kStepSize };

absl::Status CheckBeta(absl::string_view name, double beta) {
  if (beta >= 0 && beta < 1) return absl::OkStatus();
  return InvalidRequest(name, " must be at least 0 and below 1, but is ", beta);
}

}  // namespace

absl::Status Sgd::Check() const {
  GW_RETURN_IF_ERROR(CheckFiniteAndNotNegative("learning_rate", learning_rate));
  GW_RETURN_IF_ERROR(CheckFiniteAndNotNegative("momentum", momentum));
  if (nesterov && momentum == 0) return InvalidRequest("nesterov needs a momentum above 0");
  return CheckFiniteAndNotNegative("weight_decay", weight_decay);
}

void Sgd::AddToKey(PlanKey& key) const {
  key.Add("sgd", momentum != 0, nesterov, weight_decay != 0);
}

void Sgd::AddNumbers(int64_t /*step*/, HostNumbers& numbers) const {
  for (const double number : {learning_rate, momentum, weight_decay}) numbers.Add(number);
}

void Sgd::Apply(RuleNumbers number, RuleValues& values) const {
  Value direction = values.gradient;
  if (weight_decay != 0) direction = direction + number(kDecay) * values.parameter;
  if (momentum != 0) {
    Value& velocity = values.moments[0];
    velocity = number(kMomentum) * velocity + direction;
    direction = nesterov ? direction + number(kMomentum) * velocity : velocity;
  }
  values.parameter = values.parameter - number(kRate) * direction;
}

absl::Status AdamW::Check() const {
  GW_RETURN_IF_ERROR(CheckFiniteAndNotNegative("learning_rate", learning_rate));
  GW_RETURN_IF_ERROR(CheckBeta("beta1", beta1));
  GW_RETURN_IF_ERROR(CheckBeta("beta2", beta2));
  GW_RETURN_IF_ERROR(CheckFiniteAndNotNegative("epsilon", epsilon));
  return CheckFiniteAndNotNegative("weight_decay", weight_decay);
}

void AdamW::AddToKey(PlanKey& key) { key.Add("adamw"); }

void AdamW::AddNumbers(int64_t step, HostNumbers& numbers) const {
  const double mean_bias = 1 - std::pow(beta1, step);
  const double square_bias = 1 - std::pow(beta2, step);
  for (const double number : {1 - learning_rate * weight_decay, 1 - beta1, beta2, 1 - beta2,
                              std::sqrt(square_bias), epsilon, learning_rate / mean_bias}) {
    numbers.Add(number);
  }
}

void AdamW::Apply(RuleNumbers number, RuleValues& values) {
  const Value gradient = values.gradient;
  Value& mean = values.moments[0];
  Value& square = values.moments[1];
  mean = mean + number(kMeanGain) * (gradient - mean);
  square = number(kSquareKeep) * square + number(kSquareGain) * gradient * gradient;
  const Value spread =
      gradwire::Apply(Elementwise::kSqrt, square) / number(kRootBias) + number(kEpsilon);
  values.parameter = number(kShrink) * values.parameter - number(kStepSize) * (mean / spread);
}

}  // namespace gradwire

#include "core/engine/built_in_rules.h"

#include <array>

#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/engine/errors.h"

namespace gradwire {
namespace {

using Setting = BuiltInRule::Setting;
using State = BuiltInRule::State;
using enum Setting::Range;

constexpr auto kSgdSettings = std::to_array<Setting>(
    {{"lr", 1e-3}, {"momentum", 0}, {"nesterov", 0, kSwitch}, {"weight_decay", 0}});
constexpr auto kSgdState = std::to_array<State>({{"momentum_buffer", "momentum"}});
// In each rule, a decay of 0 must not turn an infinite parameter into NaN.
constexpr absl::string_view kSgd = R"(
if has_weight_decay:
    g = where(weight_decay == 0, g, g + weight_decay * p)
if has_momentum:
    momentum_buffer = momentum * momentum_buffer + g
    g = g + momentum * momentum_buffer if has_nesterov else momentum_buffer
p = p - lr * g
)";

constexpr std::array<Setting, 6> AdamSettings(double weight_decay) {
  return {{{"lr", 1e-3},
           {"beta1", 0.9, kBelowOne},
           {"beta2", 0.999, kBelowOne},
           {"eps", 1e-8},
           {"weight_decay", weight_decay},
           {"amsgrad", 0, kSwitch}}};
}
constexpr auto kAdamSettings = AdamSettings(0);
constexpr auto kAdamWSettings = AdamSettings(1e-2);
constexpr auto kAdamState =
    std::to_array<State>({{"exp_avg"}, {"exp_avg_sq"}, {"max_exp_avg_sq", "amsgrad"}});
constexpr absl::string_view kAdam = R"(
if is_adamw:
    p = p * (1 - lr * weight_decay)
elif has_weight_decay:
    g = where(weight_decay == 0, g, g + weight_decay * p)
exp_avg = exp_avg + (1 - beta1) * (g - exp_avg)
square = exp_avg_sq = beta2 * exp_avg_sq + (1 - beta2) * g * g
if has_amsgrad:
    square = max_exp_avg_sq = maximum(max_exp_avg_sq, exp_avg_sq)
spread = sqrt(square) * (1 / sqrt(1 - beta2 ** step)) + eps
p = p - lr / (1 - beta1 ** step) * (exp_avg / spread)
)";

constexpr auto kRmsPropSettings = std::to_array<Setting>({{"lr", 1e-2},
                                                          {"alpha", 0.99, kUpToOne},
                                                          {"eps", 1e-8},
                                                          {"weight_decay", 0},
                                                          {"momentum", 0},
                                                          {"centered", 0, kSwitch}});
constexpr auto kRmsPropState = std::to_array<State>(
    {{"square_avg"}, {"grad_avg", "centered"}, {"momentum_buffer", "momentum"}});
constexpr absl::string_view kRmsProp = R"(
if has_weight_decay:
    g = where(weight_decay == 0, g, g + weight_decay * p)
square = square_avg = alpha * square_avg + (1 - alpha) * g * g
if has_centered:
    grad_avg = grad_avg + (1 - alpha) * (g - grad_avg)
    square = maximum(square_avg - grad_avg * grad_avg, 0)  # Rounding can take it below 0.
direction = g / (sqrt(square) + eps)
if has_momentum:
    direction = momentum_buffer = momentum * momentum_buffer + direction
p = p - lr * direction
)";

constexpr auto kRules = std::to_array<BuiltInRule>({
    {"sgd", kSgdSettings, kSgdState, kSgd},
    {"adam", kAdamSettings, kAdamState, kAdam},
    {"adamw", kAdamWSettings, kAdamState, kAdam},
    {"rmsprop", kRmsPropSettings, kRmsPropState, kRmsProp},
});

absl::Status CheckRange(const Setting& setting, double value) {
  const auto require = [&](bool holds, absl::string_view range) {
    if (holds) return absl::OkStatus();
    return InvalidRequest(setting.name, " must be ", range, ", but is ", value);
  };
  switch (setting.range) {
    case kBelowOne: return require(value >= 0 && value < 1, "at least 0 and below 1");
    case kUpToOne: return require(value >= 0 && value <= 1, "from 0 to 1");
    case kSwitch: return require(value == 0 || value == 1, "0 or 1");
    case kNotNegative: break;
  }
  return require(value >= 0, "at least 0");
}

}  // namespace

absl::StatusOr<const BuiltInRule*> BuiltInRule::Find(absl::string_view name) {
  for (const BuiltInRule& rule : kRules) {
    if (rule.name == name) return &rule;
  }
  const auto append_name = [](std::string* text, const BuiltInRule& rule) {
    absl::StrAppend(text, rule.name);
  };
  return InvalidRequest("there is no rule named ", Quote(name), "; the built-in ones are ",
                        absl::StrJoin(kRules, ", ", append_name));
}

Settings BuiltInRule::Defaults() const {
  Settings defaults;
  for (const Setting& setting : settings) defaults.emplace(setting.name, setting.default_value);
  return defaults;
}

absl::Status BuiltInRule::Check(const Settings& values) const {
  for (const Setting& setting : settings) {
    GW_RETURN_IF_ERROR(CheckRange(setting, values.at(std::string(setting.name))));
  }
  if (values.contains("nesterov") && values.at("nesterov") != 0 && values.at("momentum") == 0) {
    return InvalidRequest("nesterov needs a momentum above 0");
  }
  return absl::OkStatus();
}

std::map<std::string, Constant> BuiltInRule::ConstantsFor(const Settings& usual,
                                                          const Settings& now,
                                                          bool has_sparse_gradients) const {
  // A decay of 0 costs nothing, except that it makes a sparse gradient dense.
  std::map<std::string, Constant> constants = {
      {"is_adamw", name == "adamw"},
      {"has_weight_decay", now.at("weight_decay") != 0 || !has_sparse_gradients}};
  if (now.contains("momentum")) {
    constants["has_momentum"] = usual.at("momentum") != 0 || now.at("momentum") != 0;
  }
  for (const Setting& setting : settings) {
    if (setting.range != kSwitch) continue;
    constants[absl::StrCat("has_", setting.name)] = now.at(std::string(setting.name)) != 0;
  }
  return constants;
}

}  // namespace gradwire

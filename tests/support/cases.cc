#include "tests/support/cases.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

namespace gradwire::test {
namespace {

using Json = nlohmann::json;

constexpr auto kOutOfReach = std::to_array<absl::string_view>({
    // These check a JVP, an HVP or a Jacobian.
    "banded_jacobian",
    "hessian_of_prod_at_two_zeros",
    "hessian_where_the_residual_is_zero",
    "hvp_of_a_classifier",
    "jacobian_with_an_empty_row_and_column",
    "jvp_of_a_layer",
    "zero_tangent_at_an_infinite_slope",
});

HostTensor ToTensor(const Json& json, DType dtype) {
  std::vector<double> values;
  for (const Json& value : json.at("data")) {
    values.push_back(value.is_string() ? std::stod(value.get<std::string>()) : value.get<double>());
  }
  const auto sizes = json.at("shape").get<std::vector<int64_t>>();
  return MakeTensor(dtype, Shape(sizes.begin(), sizes.end()), values);
}

HostTensor ToTensor(const Json& json) {
  return ToTensor(json, DTypeFromName(json.at("dtype").get<std::string>()).value());
}

absl::StatusOr<Outcome> ToExpectation(const Json& json, const Call& call) {
  if (json == "INVALID_ARGUMENT") return absl::InvalidArgumentError("");
  // Answers are written in float64, and results have the parameters' dtype.
  const DType dtype = call.tensors.at(call.by[0]).type.dtype;
  Outcome outcome;
  outcome.outputs[call.outputs[0]] = ToTensor(json.at(call.outputs[0]), dtype);
  for (const std::string& name : call.by) {
    const Json& gradient = json.at(name);
    outcome.gradients[name] =
        gradient.is_null() ? std::nullopt : std::optional(ToTensor(gradient, dtype));
  }
  return outcome;
}

Case ToCase(const Json& json) {
  const auto name = json.at("name").get<std::string>();
  if (json.at("check") != "gradient") throw std::runtime_error(name + " checks no gradient");
  Call call{.text = json.at("graph").get<std::string>(),
            .outputs = {json.at("output").get<std::string>()}};
  for (const auto& [key, tensor] : json.at("inputs").items()) call.tensors[key] = ToTensor(tensor);
  for (const auto& [key, tensor] : json.at("params").items()) {
    call.tensors[key] = ToTensor(tensor);
    call.by.push_back(key);
  }
  absl::StatusOr<Outcome> expected = ToExpectation(json.at("expect"), call);
  return {name,
          std::move(call),
          std::move(expected),
          {.relative = json.at("rtol").get<double>(), .absolute = json.at("atol").get<double>()}};
}

}  // namespace

std::vector<Case> GradientCases() {
  std::vector<Case> cases;
  for (const std::string path : {"tests/data/cases/edges.json", "tests/data/cases/models.json"}) {
    std::ifstream file(path);
    if (!file) throw std::runtime_error("can't read " + path + "; run from the project's root");
    for (const Json& json : Json::parse(file)) {
      const auto name = json.at("name").get<std::string>();
      if (std::find(kOutOfReach.begin(), kOutOfReach.end(), name) == kOutOfReach.end()) {
        cases.push_back(ToCase(json));
      }
    }
  }
  return cases;
}

}  // namespace gradwire::test

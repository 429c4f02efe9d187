#include "tests/support/checks.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/str_format.h"
#include "core/base/status.h"

namespace gradwire::test {
namespace {

using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;

std::vector<size_t> FindMismatches(const HostTensor& found, const HostTensor& expected,
                                   const Tolerance& tolerance) {
  std::vector<size_t> mismatches;
  if (!IsFloat(expected.type.dtype)) {
    const std::vector<int64_t> a = found.ToIntegers();
    const std::vector<int64_t> b = expected.ToIntegers();
    for (size_t i = 0; i < b.size(); ++i) {
      if (a[i] != b[i]) mismatches.push_back(i);
    }
    return mismatches;
  }
  const std::vector<double> a = found.ToDoubles();
  const std::vector<double> b = expected.ToDoubles();
  double largest = 0;
  for (const double value : b) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  const double floor = tolerance.absolute + tolerance.of_largest * largest;
  for (size_t i = 0; i < b.size(); ++i) {
    const bool close = std::isfinite(b[i])
                           ? std::abs(a[i] - b[i]) <= floor + tolerance.relative * std::abs(b[i])
                           : a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]));
    if (!close) mismatches.push_back(i);
  }
  return mismatches;
}

AssertionResult AgreeOn(const std::optional<HostTensor>& found,
                        const std::optional<HostTensor>& expected, DType precision,
                        std::optional<Tolerance> tolerance) {
  if (!found && !expected) return AssertionSuccess();
  if (!found || !expected) return AssertionFailure() << (found ? "should be absent" : "is absent");
  return IsClose(*found, *expected,
                 tolerance.value_or(Tolerance::For(std::min(precision, expected->type.dtype))));
}

double Dot(const HostTensor& a, const HostTensor& b) {
  const std::vector<double> left = a.ToDoubles();
  return std::inner_product(left.begin(), left.end(), b.ToDoubles().begin(), 0.0);
}

constexpr double kStep = 1e-6;

HostTensor Plus(const HostTensor& x, double factor, const HostTensor& other) {
  std::vector<double> values = x.ToDoubles();
  const std::vector<double> others = other.ToDoubles();
  for (size_t i = 0; i < values.size(); ++i) values[i] += factor * others[i];
  return HostTensor::FromDoubles(x.type, values);
}

absl::StatusOr<Outcome> RunAfterStep(Call call, const Tensors& direction, double step) {
  for (const auto& [name, moves] : direction) {
    call.tensors[name] = Plus(call.tensors.at(name), step, moves);
  }
  call.direction.clear();
  return RunOnReference(call);
}

// The first output's product with the cotangent, once one tensor has moved along `direction`.
absl::StatusOr<double> ValueAfterStep(Call call, const std::string& name,
                                      const HostTensor& direction, double step) {
  call.by.clear();
  GW_ASSIGN_OR_RETURN(const Outcome outcome, RunAfterStep(call, {{name, direction}}, step));
  return Dot(outcome.outputs.at(call.outputs[0]), *call.cotangent);
}

absl::Status CheckTangent(const std::string& what, const std::optional<HostTensor>& tangent,
                          const HostTensor& ahead, const HostTensor& behind) {
  const HostTensor zeros = Plus(ahead, -1, ahead);
  const HostTensor expected = Plus(zeros, 1 / (2 * kStep), Plus(ahead, -1, behind));
  const AssertionResult result =
      IsClose(tangent.value_or(zeros), expected, Tolerance{.absolute = 1e-8, .of_largest = 1e-6});
  return result ? absl::OkStatus() : absl::UnknownError(what + " " + result.message());
}

absl::Status CheckTangents(const Call& call, const Outcome& outcome) {
  GW_ASSIGN_OR_RETURN(const Outcome ahead, RunAfterStep(call, call.direction, kStep));
  GW_ASSIGN_OR_RETURN(const Outcome behind, RunAfterStep(call, call.direction, -kStep));
  for (const auto& [name, tangent] : outcome.output_tangents) {
    GW_RETURN_IF_ERROR(CheckTangent("the JVP of " + name, tangent, ahead.outputs.at(name),
                                    behind.outputs.at(name)));
  }
  for (const auto& [name, tangent] : outcome.gradient_tangents) {
    GW_RETURN_IF_ERROR(CheckTangent("the HVP by " + name, tangent, ahead.gradients.at(name).value(),
                                    behind.gradients.at(name).value()));
  }
  return absl::OkStatus();
}

absl::Status CheckSlope(const Call& call, const std::string& name,
                        const std::optional<HostTensor>& gradient, const HostTensor& direction) {
  GW_ASSIGN_OR_RETURN(const double ahead, ValueAfterStep(call, name, direction, kStep));
  GW_ASSIGN_OR_RETURN(const double behind, ValueAfterStep(call, name, direction, -kStep));
  const double expected = (ahead - behind) / (2 * kStep);
  const double found = gradient ? Dot(*gradient, direction) : 0;
  // The second term is what rounding the two values costs their difference.
  if (std::abs(found - expected) <= 1e-6 * std::abs(expected) + 1e-8 * (1 + std::abs(ahead))) {
    return absl::OkStatus();
  }
  return absl::UnknownError(
      absl::StrFormat("the gradient by %s gives the slope %.12g, and differences give %.12g", name,
                      found, expected));
}

absl::Status CheckSlopes(Call call) {
  constexpr int kDirections = 2;
  Random random(1);
  GW_ASSIGN_OR_RETURN(const Trace trace, Unroll(call));
  call.cotangent = random.Tensor(DType::kFloat64, trace.outputs[0].shape(), 0.5, 1.5);
  GW_ASSIGN_OR_RETURN(const Outcome outcome, RunOnReference(call));
  for (const auto& [name, gradient] : outcome.gradients) {
    const TensorType& type = call.tensors.at(name).type;
    if (gradient && gradient->type != type) {
      return absl::UnknownError("the gradient by " + name + " is " + gradient->type.ToString());
    }
    for (int i = 0; i < kDirections; ++i) {
      GW_RETURN_IF_ERROR(CheckSlope(call, name, gradient, random.Tensor(type.dtype, type.shape)));
    }
  }
  return call.direction.empty() ? absl::OkStatus() : CheckTangents(call, outcome);
}

}  // namespace

Tolerance Tolerance::For(DType dtype) {
  switch (dtype) {
    case DType::kFloat64: return {1e-10, 1e-12, 1e-12};
    case DType::kFloat32: return {5e-5, 2e-6, 1e-5};
    // One unit in the last place: the float32 result may round to the other neighbour.
    case DType::kFloat16: return {0x1p-10, 2e-6, 1e-5};
    case DType::kBFloat16: return {0x1p-7, 2e-6, 1e-5};
    default: return {};
  }
}

AssertionResult IsClose(const HostTensor& found, const HostTensor& expected,
                        std::optional<Tolerance> tolerance) {
  if (found.type != expected.type || found.bytes.size() != expected.bytes.size()) {
    return AssertionFailure() << "found " << found.type.ToString() << " in " << found.bytes.size()
                              << " bytes, expected " << expected.type.ToString();
  }
  const std::vector<size_t> mismatches =
      FindMismatches(found, expected, tolerance.value_or(Tolerance::For(expected.type.dtype)));
  if (mismatches.empty()) return AssertionSuccess();
  AssertionResult failure = AssertionFailure() << "differs at " << mismatches.size()
                                               << " elements of " << expected.type.ToString();
  const std::vector<double> a = found.ToDoubles();
  const std::vector<double> b = expected.ToDoubles();
  for (const size_t i : absl::MakeConstSpan(mismatches).subspan(0, 5)) {
    failure << absl::StrFormat("\n  element %d: found %.17g, expected %.17g", i, a[i], b[i]);
  }
  return failure;
}

AssertionResult Agree(const absl::StatusOr<Outcome>& found, const absl::StatusOr<Outcome>& expected,
                      std::optional<Tolerance> tolerance) {
  if (found.status().code() != expected.status().code()) {
    return AssertionFailure() << "found " << found.status() << ", expected " << expected.status();
  }
  if (!expected.ok()) return AssertionSuccess();
  for (const auto& [name, output] : expected->outputs) {
    const AssertionResult result =
        AgreeOn(found->outputs.at(name), output, expected->precision, tolerance);
    if (!result) return AssertionFailure() << "the output " << name << " " << result.message();
  }
  for (const auto& [kind, member] : {std::pair{"the gradient by ", &Outcome::gradients},
                                     {"the JVP of ", &Outcome::output_tangents},
                                     {"the HVP by ", &Outcome::gradient_tangents}}) {
    for (const auto& [name, derivative] : *expected.*member) {
      const AssertionResult result =
          AgreeOn((*found.*member).at(name), derivative, expected->precision, tolerance);
      if (!result) return AssertionFailure() << kind << name << " " << result.message();
    }
  }
  return AssertionSuccess();
}

AssertionResult MatchesReference(Device& device, const Call& call,
                                 std::optional<Tolerance> tolerance) {
  const absl::StatusOr<Outcome> expected = RunOnReference(call);
  if (!expected.ok()) return AssertionFailure() << expected.status() << "\n" << call;
  const absl::StatusOr<Outcome> found = RunOnDevice(device, call);
  AssertionResult result = Agree(found, expected, tolerance);
  if (!result) result << "\n" << call;
  return result;
}

AssertionResult MatchesFiniteDifferences(const Call& call) {
  if (call.by.empty()) return AssertionFailure() << "nothing to differentiate by\n" << call;
  const absl::Status status = CheckSlopes(call);
  return status.ok() ? AssertionSuccess() : AssertionFailure() << status.message() << "\n" << call;
}

}  // namespace gradwire::test

#include "tests/core/language/evaluation.h"

#include <numeric>
#include <stdexcept>

#include "absl/strings/match.h"

namespace gradwire::test {
namespace {

Outcome MustRun(const Call& call) {
  absl::StatusOr<Outcome> outcome = RunOnReference(call);
  if (!outcome.ok()) throw std::runtime_error(outcome.status().ToString());
  return *std::move(outcome);
}

}  // namespace

HostTensor Output(const std::string& text, const Tensors& tensors) {
  return MustRun({.text = text, .tensors = tensors, .outputs = {"y"}}).outputs.at("y");
}

testing::AssertionResult Gives(const std::string& text, const std::string& expected,
                               const Tensors& tensors) {
  const HostTensor found = Output(text, tensors);
  const DType dtype = found.type.dtype;
  HostTensor wanted = Output("y = array(" + expected + ")");
  if (IsFloat(dtype) && IsFloat(wanted.type.dtype)) {
    wanted = Output("y = array(" + expected + ", " + std::string(DTypeName(dtype)) + ")");
  } else if (IsInteger(dtype) && IsInteger(wanted.type.dtype)) {
    wanted = HostTensor::FromIntegers({dtype, wanted.type.shape}, wanted.ToIntegers());
  }
  const Tolerance tolerance = dtype == DType::kFloat64
                                  ? Tolerance{.relative = 1e-8, .of_largest = 1e-14}
                                  : Tolerance::For(dtype);
  return IsClose(found, wanted, tolerance) << "\n" << text.substr(0, 400);
}

std::vector<double> Slopes(const std::string& expression, const std::vector<double>& x) {
  const Call call{
      .text = "loss = sum(" + expression + ")", .tensors = {{"x", Doubles(x)}}, .by = {"x"}};
  return MustRun(call).gradients.at("x").value().ToDoubles();
}

testing::AssertionResult Fails(const std::string& text, const std::string& message,
                               const Tensors& tensors, absl::StatusCode code) {
  const absl::Status status =
      RunOnReference({.text = text, .tensors = tensors, .outputs = {"y"}}).status();
  if (status.code() == code && absl::StrContains(status.message(), message)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << text.substr(0, 400) << "\ngave " << status << "\nand not "
                                     << absl::Status(code, message);
}

HostTensor Counting(const Shape& shape, DType dtype) {
  std::vector<double> values(ElementCount(shape));
  std::iota(values.begin(), values.end(), 0);
  return MakeTensor(dtype, shape, values);
}

}  // namespace gradwire::test

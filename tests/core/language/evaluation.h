// Shorthand for the language's tests, which all run on the reference.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tests/support/checks.h"

namespace gradwire::test {

// The variable `y` of a program. Throws where the program fails.
HostTensor Output(const std::string& text, const Tensors& tensors = {});

// Whether `y` is `expected`, a number or nested lists as Python writes them, to about nine digits
// or to its dtype's precision. `y` must be of the same kind: float, integer or bool.
testing::AssertionResult Gives(const std::string& text, const std::string& expected,
                               const Tensors& tensors = {});

// The gradient of sum(expression) by a float64 vector `x`. Throws where it is absent.
std::vector<double> Slopes(const std::string& expression, const std::vector<double>& x);

// Whether computing `y` fails with `code`, and with `message` somewhere in what it says.
testing::AssertionResult Fails(const std::string& text, const std::string& message,
                               const Tensors& tensors = {},
                               absl::StatusCode code = absl::StatusCode::kInvalidArgument);

inline HostTensor Doubles(const std::vector<double>& values) {
  return MakeVector(DType::kFloat64, values);
}

// 0, 1, 2, ...
HostTensor Counting(const Shape& shape, DType dtype = DType::kInt64);

}  // namespace gradwire::test

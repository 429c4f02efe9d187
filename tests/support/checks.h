// Comparisons for EXPECT_TRUE, which say where and by how much they fail.
#pragma once

#include <gtest/gtest.h>

#include <optional>

#include "tests/support/harness.h"

namespace gradwire::test {

// A value passes within absolute + relative * |expected| + of_largest * the largest finite
// |expected| of its tensor. Integers, bools, infinities and NaN must match.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
  double of_largest = 0;

  // For well-conditioned arithmetic in `dtype`, on values of about 1.
  static Tolerance For(DType dtype);
};

// The types must be equal. Without a tolerance, that of the dtype holds.
testing::AssertionResult IsClose(const HostTensor& found, const HostTensor& expected,
                                 std::optional<Tolerance> tolerance = std::nullopt);

// Close outputs and derivatives, with the same ones absent, or else errors with the same code.
// Without a tolerance, that of the arithmetic's precision holds, or of a 16-bit result's dtype.
testing::AssertionResult Agree(const absl::StatusOr<Outcome>& found,
                               const absl::StatusOr<Outcome>& expected,
                               std::optional<Tolerance> tolerance = std::nullopt);

// The call must succeed on both.
testing::AssertionResult MatchesReference(Device& device, const Call& call,
                                          std::optional<Tolerance> tolerance = std::nullopt);

// Checks the reference's gradients, under a random cotangent, against central differences along
// random directions, and its JVPs and HVPs along the call's own. The first output and the tensors
// of `call.by` must be float64.
testing::AssertionResult MatchesFiniteDifferences(const Call& call);

}  // namespace gradwire::test

// The cases with known answers in tests/data/cases.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "tests/support/checks.h"

namespace gradwire::test {

struct Case {
  std::string name;
  Call call;
  absl::StatusOr<Outcome> expected;
  Tolerance tolerance;

  testing::AssertionResult IsAnsweredBy(const absl::StatusOr<Outcome>& found) const {
    return Agree(found, expected, tolerance);
  }
};

// Prints the name, so that testing::PrintToStringParamName() can name a test after its case.
inline void PrintTo(const Case& which, std::ostream* stream) { *stream << which.name; }

// All the cases, except those that cases.cc lists as needing more than the project has. Reads from
// the project's root, and throws where it can't.
std::vector<Case> GradientCases();

}  // namespace gradwire::test

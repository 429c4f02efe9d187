#pragma once

#include <cstdint>

#include "tests/support/harness.h"

namespace gradwire::test {

struct RandomGraphOptions {
  int operations = 8;
  // No value is larger. Sizes of 0 and 1 turn up whatever this is.
  int64_t max_elements = 200;
  // For finite differences. Otherwise most floats are float32, and the other dtypes are mixed in.
  bool float64_only = false;
};

// A program of elementwise functions, broadcasts, views, reductions, gathers, indexed updates,
// joins and products that share their operands. It outputs a scalar `loss` and some other values,
// and is differentiated by all its float tensors. Values stay near 1, and kinks and comparisons
// only meet values that no rounding has touched, so that every precision takes the same branches.
Call RandomGraph(uint64_t seed, const RandomGraphOptions& options = {});

}  // namespace gradwire::test

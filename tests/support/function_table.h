// The rows of tests/data/functions.txt, and variations on them.
#pragma once

#include <string>
#include <vector>

#include "tests/support/harness.h"

namespace gradwire::test {

struct TableRow {
  std::string expression;
  std::string value;
  // Computes `y` from the operands that the expression reads. Where `y` is float64, it
  // differentiates by the float64 ones, and along a direction for them.
  Call call;
};

const std::vector<TableRow>& FunctionTable();

// With the float operands in another dtype.
Call InType(Call call, DType dtype);
// The same values, from operands that are reversed, transposed and stepped through.
Call Strided(Call call);
// With each operand's first column broadcast over the others.
Call Broadcast(Call call);
// For each size that the operands have, the call with every axis of that size made empty. Some of
// these are mistakes, and so are refused.
std::vector<Call> Emptied(const Call& call);

}  // namespace gradwire::test

// The subscripts of an einsum, matched with its operands' shapes.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/language/composites/tensor.h"

namespace gradwire::language {

// A character for each axis: its letter, or a number below any letter for an axis of the ellipsis.
using Labels = std::string;

struct Equation {
  std::vector<Labels> inputs;
  Labels output;
  // An operand may have size 1 instead, and then broadcasts.
  std::map<char, int64_t> sizes;

  static Equation Parse(absl::string_view subscripts, absl::Span<const Tensor> operands);
};

}  // namespace gradwire::language

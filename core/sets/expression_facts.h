#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/language/program.h"

namespace gradwire {

// What an expression does with its operands, from which the weight of its result follows.
struct ExpressionFacts {
  enum class Form : uint8_t { kOther, kPlainSum, kMean };

  // Of the trace's first output.
  static ExpressionFacts Of(const EntryTrace& trace);
  // For an expression that does different things to different parameters.
  void Merge(const ExpressionFacts& other);

  Form form = Form::kOther;
  // The operands that it reads, and how often a plain sum counts each.
  std::map<std::string, double> uses;
  std::set<std::string> weights;                // The operands whose weights it reads.
  std::set<std::vector<std::string>> divisors;  // Those whose weights add up to a mean's divisor.
};

}  // namespace gradwire

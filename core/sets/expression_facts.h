#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/language/program.h"

namespace gradwire {

// What an expression does with its operands, from which the weight of its result follows.
struct ExpressionFacts {
  // Of the trace's first output.
  static ExpressionFacts Of(const EntryTrace& trace);
  // For an expression that does different things to different parameters.
  void Merge(const ExpressionFacts& other);

  bool is_plain_sum = false;
  // The means that the result is made from, and the operands that reach it in another way.
  int mean_count = 0;
  std::set<std::string> read_outside_means;
  // The operands that it reads, and how often a plain sum counts each.
  std::map<std::string, double> uses;
  std::set<std::string> weights;                // The operands whose weights it reads.
  std::set<std::vector<std::string>> divisors;  // Those whose weights add up to a mean's divisor.
};

}  // namespace gradwire

#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine/alignment.h"
#include "core/engine/any_set.h"
#include "core/engine/engine.h"
#include "core/sets/expression_facts.h"
#include "core/sets/table.h"

namespace gradwire {

inline constexpr int kMaxOperands = 1024;

struct Operand {
  absl::string_view name;
  std::variant<AnySet, double, Constant> value;
};

// Arithmetic on whole sets. Its views are the caller's.
struct SetExpression {
  absl::string_view text;
  std::vector<Operand> operands;
  AlignOptions alignment;
};

// An expression with the states that it will see, as a table that lacks only outputs and results.
struct BoundExpression {
  struct Set {
    absl::string_view name;
    AnySet set;
    SetSnapshot snapshot;
    bool is_operand = true;  // False for an `into` that the expression doesn't name.
  };

  // Whether to leave out a parameter that is absent in every gradient operand, even though a
  // parameter operand has it.
  enum class Absent : uint8_t { kSkip, kAsZeros };

  // `into` must be locked already.
  static absl::StatusOr<BoundExpression> Create(Engine& engine, const SetExpression& expression,
                                                const std::optional<AnySet>& into, Absent absent,
                                                CallStats& stats);

  // Refuses an expression that reads a weight which a set lacks, or divides by a weight of 0.
  absl::Status CheckWeights(const ExpressionFacts& facts) const;
  const Set* FindSet(absl::string_view name) const;

  // One for each of the table's cells. The first is what the result is like: `into`, or else the
  // first gradient set, or else the first parameter set.
  std::vector<Set> sets;
  Alignment alignment;
  // Has the rows that take part, or a placeholder if there is none.
  Table table;
  std::vector<int> positions;  // Of those rows, in the alignment's schema.
};

}  // namespace gradwire

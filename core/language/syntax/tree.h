// The syntax tree. A Module owns all its nodes side by side, so destroying it never recurses.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "absl/container/node_hash_set.h"
#include "core/language/program.h"
#include "core/language/syntax/operator.h"
#include "core/language/syntax/source.h"

namespace gradwire::language {

// A name or a string's text. Within a module, equal ones have equal addresses.
using Symbol = const std::string*;

struct Definition;

struct Expression {
  // Each with its operands.
  enum class Kind : uint8_t {
    kConstant,
    kString,
    kNone,
    kEllipsis,
    kName,
    kTuple,        // items...
    kList,         // items...
    kSlice,        // start, stop, step
    kStarred,      // items; only among items, arguments and targets
    kKeyword,      // value; only among arguments
    kUnary,        // operand
    kConditional,  // condition, if true, if false
    kComparison,   // first, links...
    kLink,         // right; only in a comparison
    kLambda,
    kComprehension,  // item, clauses...
    kGenerator,      // item, clauses...
    kForClause,      // target, items
    kIfClause,       // condition

    // Suffixes, whose first operand stands to their left. A chain of them, such as `a + b + c`, can
    // be of any length, so a walk must follow that operand with a loop.
    kBinary,      // left, right
    kAnd,         // left, right
    kOr,          // left, right
    kAttribute,   // object
    kSubscript,   // object, index
    kCall,        // function, arguments...
    kMethodCall,  // object, arguments...
    kUpdate,      // object, index, value: `object.at[index].name(value)`
  };

  Kind kind = Kind::kNone;
  Operator op = Operator::kAdd;
  Location location;
  Symbol name = nullptr;
  Constant constant;
  std::vector<const Expression*> operands;
  const Definition* definition = nullptr;  // kLambda

  bool IsSuffix() const { return kind >= Kind::kBinary; }
};

struct Statement;
using Block = std::vector<const Statement*>;

struct Statement {
  // Each with its expressions.
  enum class Kind : uint8_t {
    kExpression,  // value
    kAssign,      // targets..., value; a `def` assigns a lambda
    kAugment,     // the kBinary of target and value
    kReturn,      // value
    kFor,         // target, items; one block
    kIf,          // conditions...; a block for each, and one more after an `else`
    kBreak,
    kContinue,
    kPass,
  };

  Kind kind = Kind::kPass;
  std::vector<const Expression*> expressions;
  std::vector<Block> blocks;
};

// A `def` or a `lambda`.
struct Definition {
  Symbol name = nullptr;
  std::vector<Symbol> parameters;
  std::vector<const Expression*> defaults;  // Of the last parameters.
  Block body;
};

struct Module {
  Block body;
  // The names that the top level assigns, functions aside, in the order of the text.
  std::vector<std::string> variables;

  absl::node_hash_set<std::string> symbols;
  std::deque<Expression> expressions;
  std::deque<Statement> statements;
  std::deque<Definition> definitions;
};

}  // namespace gradwire::language

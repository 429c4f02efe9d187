#pragma once

#include <cstdint>
#include <vector>

#include "core/language/syntax/token_stream.h"
#include "core/language/syntax/tree.h"

namespace gradwire::language {

// Python's expression grammar, by precedence climbing. Adds the nodes to a module.
class ExpressionParser {
 public:
  ExpressionParser(TokenStream& tokens, Module& module) : tokens_(tokens), module_(module) {}

  const Expression* ParseExpression();
  // An expression, or a tuple written without brackets.
  const Expression* ParseExpressionList();
  // What stands between `for` and `in`.
  const Expression* ParseLoopTarget();
  // Up to and including `closer`.
  Definition* ParseParameters(absl::string_view name, absl::string_view closer);
  // Fails unless `target` can be assigned to.
  void CheckTarget(const Expression& target);

  Expression* Make(Expression::Kind kind, Location location,
                   std::vector<const Expression*> operands = {});
  Expression* MakeNamed(Expression::Kind kind, const Token& name,
                        std::vector<const Expression*> operands = {});

  enum class Precedence : uint8_t {
    kOr,
    kAnd,
    kNot,
    kComparison,
    kBitOr,
    kBitAnd,
    kSum,
    kProduct,
    kPrefix,
    kPower,
  };

 private:
  using ItemParser = const Expression* (ExpressionParser::*)();

  const Expression* ParseLambda();
  // Takes the operators that bind at least as tightly as `least`.
  const Expression* ParseOperators(Precedence least);
  const Expression* ParseOperand(Precedence least);
  const Expression* ParsePrefixed(Precedence least);
  const Expression* ParseComparison(const Expression* first);
  const Expression* ParseSuffixes(const Expression* left);
  const Expression* ParseAfterDot(const Expression* object);
  const Expression* ParseUpdate(const Expression* object);
  void ParseArguments(Expression& call);
  const Expression* ParseAtom();
  const Expression* ParseBracketed(Location location, bool square);
  const Expression* ParseClauses(Expression::Kind kind, const Expression* item);
  const Expression* ParseIndex();

  // One item, or a tuple where a comma follows `first`.
  const Expression* ParseMoreItems(const Expression* first, ItemParser parse_item);
  const Expression* ParseItem();
  const Expression* ParseIndexItem();
  const Expression* ParseTargetItem();

  Symbol Intern(absl::string_view text);

  TokenStream& tokens_;
  Module& module_;
};

}  // namespace gradwire::language

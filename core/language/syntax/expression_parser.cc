#include "core/language/syntax/expression_parser.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "core/language/error.h"

namespace gradwire::language {
namespace {

using Kind = Expression::Kind;
using Precedence = ExpressionParser::Precedence;

struct Infix {
  Operator op;
  Precedence precedence;
};

constexpr auto kInfixes = std::to_array<Infix>({
    {Operator::kAdd, Precedence::kSum},
    {Operator::kSubtract, Precedence::kSum},
    {Operator::kMultiply, Precedence::kProduct},
    {Operator::kDivide, Precedence::kProduct},
    {Operator::kFloorDivide, Precedence::kProduct},
    {Operator::kModulo, Precedence::kProduct},
    {Operator::kMatmul, Precedence::kProduct},
    {Operator::kPower, Precedence::kPower},
    {Operator::kBitAnd, Precedence::kBitAnd},
    {Operator::kBitOr, Precedence::kBitOr},
    {Operator::kEqual, Precedence::kComparison},
    {Operator::kNotEqual, Precedence::kComparison},
    {Operator::kLess, Precedence::kComparison},
    {Operator::kLessEqual, Precedence::kComparison},
    {Operator::kGreater, Precedence::kComparison},
    {Operator::kGreaterEqual, Precedence::kComparison},
    {Operator::kIs, Precedence::kComparison},
    {Operator::kIn, Precedence::kComparison},
});

std::optional<Infix> PeekInfix(const TokenStream& tokens) {
  const Token& token = tokens.Peek();
  if (token.Is("is") && tokens.Peek(1).Is("not")) {
    return Infix{Operator::kIsNot, Precedence::kComparison};
  }
  if (token.Is("not") && tokens.Peek(1).Is("in")) {
    return Infix{Operator::kNotIn, Precedence::kComparison};
  }
  for (const Infix& infix : kInfixes) {
    if (token.Is(SpellingOf(infix.op))) return infix;
  }
  return std::nullopt;
}

// What the right operand of a left-associative operator may hold. `**` takes `2 ** -x ** y` whole.
Precedence RightOf(Precedence precedence) {
  return std::min(static_cast<Precedence>(static_cast<int>(precedence) + 1), Precedence::kPrefix);
}

Constant ParseNumber(absl::string_view text) {
  std::string digits(text);
  std::erase(digits, '_');
  if (digits.find_first_not_of("0123456789") == std::string::npos) {
    int64_t integer = 0;
    if (!absl::SimpleAtoi(digits, &integer)) Fail("the integer ", Quote(text), " overflows int64");
    return integer;
  }
  double real = 0;
  if (digits.find_first_not_of("0123456789.eE+-") != std::string::npos ||
      !absl::SimpleAtod(digits, &real)) {
    Fail("expected a decimal number, found ", Quote(text));
  }
  return real;
}

bool EndsItems(const Token& token) {
  return token.kind == Token::Kind::kNewline || token.Is(")") || token.Is("]") || token.Is("=") ||
         token.Is(";") || token.Is("in");
}

}  // namespace

Symbol ExpressionParser::Intern(absl::string_view text) {
  const auto found = module_.symbols.find(text);
  return &*(found != module_.symbols.end() ? found : module_.symbols.emplace(text).first);
}

Expression* ExpressionParser::Make(Kind kind, Location location,
                                   std::vector<const Expression*> operands) {
  return &module_.expressions.emplace_back(
      Expression{.kind = kind, .location = location, .operands = std::move(operands)});
}

Expression* ExpressionParser::MakeNamed(Kind kind, const Token& name,
                                        std::vector<const Expression*> operands) {
  Expression* expression = Make(kind, name.location, std::move(operands));
  expression->name = Intern(name.text);
  return expression;
}

const Expression* ExpressionParser::ParseExpression() {
  const TokenStream::Nested nested(tokens_);
  if (tokens_.Peek().Is("lambda")) return ParseLambda();
  const Expression* value = ParseOperators(Precedence::kOr);
  if (!tokens_.Accept("if")) return value;
  const Expression* condition = ParseOperators(Precedence::kOr);
  tokens_.Expect("else");
  return Make(Kind::kConditional, value->location, {condition, value, ParseExpression()});
}

const Expression* ExpressionParser::ParseLambda() {
  Expression* lambda = Make(Kind::kLambda, tokens_.Next().location);
  Definition* definition = ParseParameters("lambda", ":");
  const Expression* value = ParseExpression();
  definition->body = {&module_.statements.emplace_back(
      Statement{.kind = Statement::Kind::kReturn, .expressions = {value}})};
  lambda->definition = definition;
  return lambda;
}

Definition* ExpressionParser::ParseParameters(absl::string_view name, absl::string_view closer) {
  Definition& definition = module_.definitions.emplace_back(Definition{.name = Intern(name)});
  absl::flat_hash_set<Symbol> seen;
  while (!tokens_.Peek().Is(closer)) {
    const Token& parameter = tokens_.Expect(Token::Kind::kName, "a parameter's name");
    definition.parameters.push_back(Intern(parameter.text));
    if (!seen.insert(definition.parameters.back()).second) {
      tokens_.Blame(parameter.location);
      Fail("the parameter ", Quote(parameter.text), " is named twice");
    }
    if (closer != ":" && tokens_.Accept(":")) ParseExpression();  // Annotations mean nothing.
    if (tokens_.Accept("=")) {
      definition.defaults.push_back(ParseExpression());
    } else if (!definition.defaults.empty()) {
      tokens_.FailExpecting("a default value, since an earlier parameter has one");
    }
    if (!tokens_.Accept(",")) break;
  }
  tokens_.Expect(closer);
  return &definition;
}

const Expression* ExpressionParser::ParseOperators(Precedence least) {
  const Expression* left = ParsePrefixed(least);
  while (true) {
    const Location location = tokens_.Peek().location;
    const std::optional<Infix> infix = PeekInfix(tokens_);
    if (least <= Precedence::kOr && tokens_.Accept("or")) {
      left = Make(Kind::kOr, location, {left, ParseOperand(Precedence::kAnd)});
    } else if (least <= Precedence::kAnd && tokens_.Accept("and")) {
      left = Make(Kind::kAnd, location, {left, ParseOperand(Precedence::kNot)});
    } else if (!infix || infix->precedence < least) {
      return left;
    } else if (infix->precedence == Precedence::kComparison) {
      left = ParseComparison(left);
    } else {
      tokens_.Next();
      Expression* binary =
          Make(Kind::kBinary, location, {left, ParseOperand(RightOf(infix->precedence))});
      binary->op = infix->op;
      left = binary;
    }
  }
}

const Expression* ExpressionParser::ParseOperand(Precedence least) {
  const TokenStream::Nested nested(tokens_);
  return ParseOperators(least);
}

const Expression* ExpressionParser::ParsePrefixed(Precedence least) {
  for (const Operator op :
       {Operator::kNegate, Operator::kPlus, Operator::kInvert, Operator::kNot}) {
    const Precedence precedence = op == Operator::kNot ? Precedence::kNot : Precedence::kPrefix;
    if (precedence < least || !tokens_.Peek().Is(SpellingOf(op))) continue;
    Expression* unary = Make(Kind::kUnary, tokens_.Next().location);
    unary->op = op;
    unary->operands = {ParseOperand(precedence)};
    return unary;
  }
  return ParseSuffixes(ParseAtom());
}

const Expression* ExpressionParser::ParseComparison(const Expression* first) {
  Expression* comparison = Make(Kind::kComparison, tokens_.Peek().location, {first});
  for (std::optional<Infix> infix = PeekInfix(tokens_);
       infix && infix->precedence == Precedence::kComparison; infix = PeekInfix(tokens_)) {
    Expression* link = Make(Kind::kLink, tokens_.Next().location);
    if (infix->op == Operator::kIsNot || infix->op == Operator::kNotIn) tokens_.Next();
    link->op = infix->op;
    link->operands = {ParseOperand(Precedence::kBitOr)};
    comparison->operands.push_back(link);
  }
  return comparison;
}

const Expression* ExpressionParser::ParseSuffixes(const Expression* left) {
  while (true) {
    const Location location = tokens_.Peek().location;
    if (tokens_.Accept(".")) {
      left = ParseAfterDot(left);
    } else if (tokens_.Peek().Is("[")) {
      left = Make(Kind::kSubscript, location, {left, ParseIndex()});
    } else if (tokens_.Peek().Is("(")) {
      Expression* call = Make(Kind::kCall, left->location, {left});
      ParseArguments(*call);
      left = call;
    } else {
      return left;
    }
  }
}

const Expression* ExpressionParser::ParseAfterDot(const Expression* object) {
  const Token& name = tokens_.Expect(Token::Kind::kName, "a name after '.'");
  if (name.text == "at" && tokens_.Peek().Is("[")) return ParseUpdate(object);
  if (!tokens_.Peek().Is("(")) return MakeNamed(Kind::kAttribute, name, {object});
  Expression* call = MakeNamed(Kind::kMethodCall, name, {object});
  ParseArguments(*call);
  return call;
}

const Expression* ExpressionParser::ParseUpdate(const Expression* object) {
  constexpr absl::string_view kExpected = ".set(...), .add(...), .max(...) or .min(...)";
  const Expression* index = ParseIndex();
  if (!tokens_.Accept(".")) tokens_.FailExpecting(kExpected);
  Expression* update =
      MakeNamed(Kind::kUpdate, tokens_.Expect(Token::Kind::kName, kExpected), {object, index});
  tokens_.Expect("(");
  update->operands.push_back(ParseExpression());
  tokens_.Accept(",");
  tokens_.Expect(")");
  return update;
}

void ExpressionParser::ParseArguments(Expression& call) {
  tokens_.Expect("(");
  while (!tokens_.Peek().Is(")")) {
    if (tokens_.Peek().kind == Token::Kind::kName && tokens_.Peek(1).Is("=")) {
      const Token& name = tokens_.Next();
      tokens_.Next();
      call.operands.push_back(MakeNamed(Kind::kKeyword, name, {ParseExpression()}));
    } else if (call.operands.back()->kind == Kind::kKeyword) {
      tokens_.FailExpecting("a keyword argument, since one comes before");
    } else {
      const Expression* item = ParseItem();
      call.operands.push_back(tokens_.Peek().Is("for") ? ParseClauses(Kind::kGenerator, item)
                                                       : item);
    }
    if (!tokens_.Accept(",")) break;
  }
  if (!tokens_.Accept(")")) tokens_.FailExpecting("',' or ')'");
}

const Expression* ExpressionParser::ParseAtom() {
  const Token& token = tokens_.Peek();
  if (token.kind == Token::Kind::kNumber || token.Is("True") || token.Is("False")) {
    Expression* constant = Make(Kind::kConstant, token.location);
    constant->constant =
        token.kind == Token::Kind::kNumber ? ParseNumber(token.text) : Constant(token.Is("True"));
    tokens_.Next();
    return constant;
  }
  if (tokens_.Accept(Token::Kind::kName)) return MakeNamed(Kind::kName, token);
  if (tokens_.Accept(Token::Kind::kString)) return MakeNamed(Kind::kString, token);
  if (tokens_.Accept("None")) return Make(Kind::kNone, token.location);
  if (tokens_.Accept("...")) return Make(Kind::kEllipsis, token.location);
  if (tokens_.Accept("(") || tokens_.Accept("[")) {
    return ParseBracketed(token.location, /*square=*/token.Is("["));
  }
  tokens_.FailExpecting("an expression");
}

const Expression* ExpressionParser::ParseBracketed(Location location, bool square) {
  const absl::string_view closer = square ? "]" : ")";
  std::vector<const Expression*> items;
  bool comma = true;
  while (comma && !tokens_.Peek().Is(closer)) {
    items.push_back(ParseItem());
    if (items.size() == 1 && tokens_.Peek().Is("for")) {
      const Expression* loop =
          ParseClauses(square ? Kind::kComprehension : Kind::kGenerator, items[0]);
      tokens_.Expect(closer);
      return loop;
    }
    comma = tokens_.Accept(",");
  }
  if (!tokens_.Accept(closer)) tokens_.FailExpecting(square ? "',' or ']'" : "',' or ')'");
  if (!square && !comma && items.size() == 1) return items[0];
  return Make(square ? Kind::kList : Kind::kTuple, location, std::move(items));
}

const Expression* ExpressionParser::ParseClauses(Kind kind, const Expression* item) {
  Expression* loop = Make(kind, item->location, {item});
  while (true) {
    const Location location = tokens_.Peek().location;
    if (tokens_.Accept("for")) {
      const Expression* target = ParseLoopTarget();
      tokens_.Expect("in");
      loop->operands.push_back(
          Make(Kind::kForClause, location, {target, ParseOperand(Precedence::kOr)}));
    } else if (tokens_.Accept("if")) {
      loop->operands.push_back(Make(Kind::kIfClause, location, {ParseOperand(Precedence::kOr)}));
    } else {
      return loop;
    }
  }
}

const Expression* ExpressionParser::ParseIndex() {
  tokens_.Expect("[");
  const Expression* index = ParseMoreItems(ParseIndexItem(), &ExpressionParser::ParseIndexItem);
  if (!tokens_.Accept("]")) tokens_.FailExpecting("',' or ']'");
  return index;
}

const Expression* ExpressionParser::ParseExpressionList() {
  return ParseMoreItems(ParseItem(), &ExpressionParser::ParseItem);
}

const Expression* ExpressionParser::ParseLoopTarget() {
  const Expression* target = ParseMoreItems(ParseTargetItem(), &ExpressionParser::ParseTargetItem);
  CheckTarget(*target);
  return target;
}

const Expression* ExpressionParser::ParseMoreItems(const Expression* first, ItemParser parse_item) {
  if (!tokens_.Peek().Is(",")) return first;
  Expression* tuple = Make(Kind::kTuple, first->location, {first});
  while (tokens_.Accept(",") && !EndsItems(tokens_.Peek())) {
    tuple->operands.push_back((this->*parse_item)());
  }
  return tuple;
}

const Expression* ExpressionParser::ParseItem() {
  return tokens_.Peek().Is("*") ? ParseTargetItem() : ParseExpression();
}

const Expression* ExpressionParser::ParseTargetItem() {
  const Location location = tokens_.Peek().location;
  const bool starred = tokens_.Accept("*");
  const Expression* item = ParseOperand(Precedence::kBitOr);
  return starred ? Make(Kind::kStarred, location, {item}) : item;
}

const Expression* ExpressionParser::ParseIndexItem() {
  const Location location = tokens_.Peek().location;
  const auto bound = [&]() -> const Expression* {
    const Token& token = tokens_.Peek();
    const bool left_out = token.Is(":") || token.Is(",") || token.Is("]");
    return left_out ? Make(Kind::kNone, location) : ParseExpression();
  };
  const Expression* start = tokens_.Peek().Is(":") ? bound() : ParseItem();
  if (!tokens_.Accept(":")) return start;
  const Expression* stop = bound();
  const Expression* step = tokens_.Accept(":") ? bound() : Make(Kind::kNone, location);
  return Make(Kind::kSlice, location, {start, stop, step});
}

void ExpressionParser::CheckTarget(const Expression& target) {
  if (target.kind == Kind::kName || target.kind == Kind::kSubscript) return;
  if (target.kind != Kind::kTuple && target.kind != Kind::kList) {
    tokens_.Blame(target.location);
    Fail("expected a name to assign to, found an expression");
  }
  int stars = 0;
  for (const Expression* item : target.operands) {
    const bool starred = item->kind == Kind::kStarred && ++stars == 1;
    CheckTarget(starred ? *item->operands[0] : *item);
  }
}

}  // namespace gradwire::language

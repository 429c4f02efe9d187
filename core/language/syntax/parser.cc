#include "core/language/syntax/parser.h"

#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "core/language/error.h"
#include "core/language/syntax/expression_parser.h"

namespace gradwire::language {
namespace {

// The operator of an augmented assignment such as `+=`.
std::optional<Operator> AugmentedBy(const Token& token) {
  if (token.kind != Token::Kind::kPunctuation || !absl::EndsWith(token.text, "=")) {
    return std::nullopt;
  }
  for (int number = 0; number < static_cast<int>(Operator::kEqual); ++number) {
    const auto op = static_cast<Operator>(number);
    if (token.text.substr(0, token.text.size() - 1) == SpellingOf(op)) return op;
  }
  return std::nullopt;
}

class StatementParser {
 public:
  StatementParser(TokenStream& tokens, Module& module)
      : tokens_(tokens), module_(module), expressions_(tokens, module) {}

  void ParseAll() {
    while (!tokens_.Accept(Token::Kind::kEnd)) ParseLine(module_.body, {});
  }

 private:
  using Kind = Statement::Kind;

  // What a statement stands inside.
  struct Within {
    bool function = false;
    bool loop = false;
  };

  Statement* Make(Kind kind, std::vector<const Expression*> expressions = {}) {
    return &module_.statements.emplace_back(
        Statement{.kind = kind, .expressions = std::move(expressions)});
  }

  void ParseLine(Block& block, Within within) {
    if (tokens_.Peek().Is("def") || tokens_.Peek().Is("@")) return block.push_back(ParseDef());
    if (tokens_.Accept("for")) return block.push_back(ParseFor(within));
    if (tokens_.Accept("if")) return block.push_back(ParseIf(within));
    ParseSimpleStatements(block, within);
  }

  void ParseSimpleStatements(Block& block, Within within) {
    block.push_back(ParseSimpleStatement(within));
    while (tokens_.Accept(";") && tokens_.Peek().kind != Token::Kind::kNewline) {
      block.push_back(ParseSimpleStatement(within));
    }
    tokens_.Expect(Token::Kind::kNewline, "an operator or the end of the line");
  }

  Block ParseBlock(Within within) {
    const TokenStream::Nested nested(tokens_);
    tokens_.Expect(":");
    Block block;
    if (!tokens_.Accept(Token::Kind::kNewline)) {
      ParseSimpleStatements(block, within);
      return block;
    }
    tokens_.Expect(Token::Kind::kIndent, "an indented block");
    while (!tokens_.Accept(Token::Kind::kDedent)) ParseLine(block, within);
    return block;
  }

  const Statement* ParseDef() {
    std::vector<const Expression*> decorators;
    while (tokens_.Accept("@")) {
      decorators.push_back(expressions_.ParseExpression());
      tokens_.Expect(Token::Kind::kNewline, "the end of the decorator's line");
    }
    tokens_.Expect("def");
    const Token& name = tokens_.Expect(Token::Kind::kName, "the function's name");
    tokens_.Expect("(");
    Definition* definition = expressions_.ParseParameters(name.text, ")");
    if (tokens_.Accept("->")) expressions_.ParseExpression();
    definition->body = ParseBlock({.function = true});
    Expression* function = expressions_.Make(Expression::Kind::kLambda, name.location);
    function->definition = definition;
    for (; !decorators.empty(); decorators.pop_back()) {
      Expression* call = expressions_.Make(Expression::Kind::kCall, decorators.back()->location);
      call->operands = {decorators.back(), function};
      function = call;
    }
    return Make(Kind::kAssign, {expressions_.MakeNamed(Expression::Kind::kName, name), function});
  }

  const Statement* ParseFor(Within within) {
    const Expression* target = expressions_.ParseLoopTarget();
    if (!within.function) RecordVariables(*target);
    tokens_.Expect("in");
    Statement* loop = Make(Kind::kFor, {target, expressions_.ParseExpressionList()});
    loop->blocks.push_back(ParseBlock({.function = within.function, .loop = true}));
    return loop;
  }

  const Statement* ParseIf(Within within) {
    Statement* choice = Make(Kind::kIf);
    for (bool more = true; more; more = tokens_.Accept("elif")) {
      choice->expressions.push_back(expressions_.ParseExpression());
      choice->blocks.push_back(ParseBlock(within));
    }
    if (tokens_.Accept("else")) choice->blocks.push_back(ParseBlock(within));
    return choice;
  }

  const Statement* ParseSimpleStatement(Within within) {
    const Token& first = tokens_.Peek();
    if (first.Is("return") && !within.function) Fail("'return' is outside a function");
    if ((first.Is("break") || first.Is("continue")) && !within.loop) {
      Fail(Quote(first.text), " is outside a loop");
    }
    if (tokens_.Accept("pass")) return Make(Kind::kPass);
    if (tokens_.Accept("break")) return Make(Kind::kBreak);
    if (tokens_.Accept("continue")) return Make(Kind::kContinue);
    if (!tokens_.Accept("return")) return ParseAssignment(within);
    const bool bare = tokens_.Peek().kind == Token::Kind::kNewline || tokens_.Peek().Is(";");
    return Make(Kind::kReturn, {bare ? expressions_.Make(Expression::Kind::kNone, first.location)
                                     : expressions_.ParseExpressionList()});
  }

  // Or a bare expression.
  const Statement* ParseAssignment(Within within) {
    std::vector<const Expression*> parts = {expressions_.ParseExpressionList()};
    if (const std::optional<Operator> op = AugmentedBy(tokens_.Peek())) {
      return ParseAugment(parts[0], *op, within);
    }
    if (parts[0]->kind == Expression::Kind::kName && tokens_.Accept(":")) {
      expressions_.ParseExpression();  // An annotation.
      if (!tokens_.Peek().Is("=")) return Make(Kind::kPass);
    }
    while (tokens_.Accept("=")) {
      const Expression& target = *parts.back();
      expressions_.CheckTarget(target);
      parts.push_back(expressions_.ParseExpressionList());
      if (!within.function && parts.back()->kind != Expression::Kind::kLambda) {
        RecordVariables(target);
      }
    }
    const Kind kind = parts.size() == 1 ? Kind::kExpression : Kind::kAssign;
    return Make(kind, std::move(parts));
  }

  const Statement* ParseAugment(const Expression* target, Operator op, Within within) {
    expressions_.CheckTarget(*target);
    if (!within.function) RecordVariables(*target);
    Expression* binary = expressions_.Make(Expression::Kind::kBinary, tokens_.Next().location);
    binary->op = op;
    binary->operands = {target, expressions_.ParseExpressionList()};
    return Make(Kind::kAugment, {binary});
  }

  void RecordVariables(const Expression& target) {
    if (target.kind == Expression::Kind::kName) {
      if (recorded_.insert(target.name).second) module_.variables.push_back(*target.name);
    } else if (target.kind != Expression::Kind::kSubscript) {
      for (const Expression* item : target.operands) RecordVariables(*item);
    }
  }

  TokenStream& tokens_;
  Module& module_;
  ExpressionParser expressions_;
  absl::flat_hash_set<Symbol> recorded_;
};

}  // namespace

std::unique_ptr<const Module> ParseModule(const Source& source) {
  TokenStream tokens(Tokenize(source));
  auto module = std::make_unique<Module>();
  try {
    StatementParser(tokens, *module).ParseAll();
  } catch (const GraphError& error) {
    throw GraphError(source.Annotate(error.status(), tokens.error_location()));
  }
  return module;
}

}  // namespace gradwire::language

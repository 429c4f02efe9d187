#pragma once

#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/language/syntax/lexer.h"

namespace gradwire::language {

// The parsers' place in the tokens. An error is reported at the next token, unless Blame moves it.
class TokenStream {
 public:
  // Counts one level of nesting for as long as it lives, and refuses one too many.
  class Nested {
   public:
    explicit Nested(TokenStream& tokens);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --tokens_.depth_; }

   private:
    TokenStream& tokens_;
  };

  explicit TokenStream(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  // Past the end, this gives the kEnd token.
  const Token& Peek(size_t ahead = 0) const;
  const Token& Next();

  // Each takes the next token if it is the one given. Expect fails where it isn't.
  bool Accept(absl::string_view spelling);
  bool Accept(Token::Kind kind);
  void Expect(absl::string_view spelling);
  const Token& Expect(Token::Kind kind, absl::string_view description);

  [[noreturn]] void FailExpecting(absl::string_view description) const;
  // Sets where the error that is about to be thrown is reported.
  void Blame(Location location) { blamed_ = location; }
  Location error_location() const { return blamed_.line > 0 ? blamed_ : Peek().location; }

 private:
  std::vector<Token> tokens_;
  size_t next_ = 0;
  int depth_ = 0;
  Location blamed_{.line = 0};
};

}  // namespace gradwire::language

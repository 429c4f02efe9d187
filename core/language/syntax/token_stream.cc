#include "core/language/syntax/token_stream.h"

#include <algorithm>
#include <string>

#include "core/language/error.h"
#include "core/language/limits.h"

namespace gradwire::language {
namespace {

std::string Describe(const Token& token) {
  switch (token.kind) {
    case Token::Kind::kNewline: return "the end of the line";
    case Token::Kind::kIndent: return "an unexpected indent";
    case Token::Kind::kDedent: return "the end of the block";
    case Token::Kind::kEnd: return "the end of the text";
    case Token::Kind::kString: return absl::StrCat("the string ", Quote(token.text));
    default: return Quote(token.text);
  }
}

// For Python that the language leaves out.
absl::string_view Advice(const Token& token) {
  if (token.Is("^")) return "; a power is written **";
  if (token.Is("while")) return "; loops are unrolled, so use for with a range";
  if (token.Is("import") || token.Is("from")) return "; the functions need no import";
  return "";
}

}  // namespace

TokenStream::Nested::Nested(TokenStream& tokens) : tokens_(tokens) {
  if (tokens.depth_ >= kMaxNesting) Refuse("the text nests more than ", kMaxNesting, " deep");
  ++tokens.depth_;
}

const Token& TokenStream::Peek(size_t ahead) const {
  return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
}

const Token& TokenStream::Next() {
  const Token& token = Peek();
  ++next_;
  return token;
}

bool TokenStream::Accept(absl::string_view spelling) {
  const bool found = Peek().Is(spelling);
  if (found) ++next_;
  return found;
}

bool TokenStream::Accept(Token::Kind kind) {
  const bool found = Peek().kind == kind;
  if (found) ++next_;
  return found;
}

void TokenStream::Expect(absl::string_view spelling) {
  if (!Accept(spelling)) FailExpecting(Quote(spelling));
}

const Token& TokenStream::Expect(Token::Kind kind, absl::string_view description) {
  if (Peek().kind != kind) FailExpecting(description);
  return Next();
}

void TokenStream::FailExpecting(absl::string_view description) const {
  Fail("expected ", description, ", found ", Describe(Peek()), Advice(Peek()));
}

}  // namespace gradwire::language

#include "core/language/syntax/lexer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "core/graph/graph.h"
#include "core/language/error.h"
#include "core/language/limits.h"
#include "core/language/utf8.h"

namespace gradwire::language {
namespace {

// Python's, including those that the parser only names in an error.
constexpr auto kKeywords = std::to_array<absl::string_view>(
    {"False",    "None",   "True",   "and",  "as",     "assert",   "break", "class",
     "continue", "def",    "del",    "elif", "else",   "for",      "from",  "global",
     "if",       "import", "in",     "is",   "lambda", "nonlocal", "not",   "or",
     "pass",     "raise",  "return", "try",  "while",  "with",     "yield"});

// The longest come first.
constexpr auto kLongPunctuation = std::to_array<absl::string_view>(
    {"**=", "//=", "...", "**", "//", "==", "!=", "<=", ">=", "+=",
     "-=",  "*=",  "/=",  "%=", "@=", "&=", "|=", "->", "<<", ">>"});
constexpr absl::string_view kShortPunctuation = "()[]+-*/%@&|^~<>=,:;.";

// Pasted text brings these along: zero-width spaces and joiners, and marks of direction or order.
bool IsInvisible(int32_t code) {
  return (code >= 0x200B && code <= 0x200F) || code == 0x2060 || code == 0xFEFF;
}

// With the no-break and typographic spaces.
bool IsSpace(int32_t code) {
  return code == ' ' || code == '\t' || code == '\f' || code == 0xA0 ||
         (code >= 0x2000 && code <= 0x200A) || code == 0x202F || code == 0x3000 ||
         IsInvisible(code);
}

bool IsDigit(int32_t code) { return code >= '0' && code <= '9'; }

// Beyond ASCII, anything outside the main blocks of punctuation and symbols counts as a letter.
bool IsLetter(int32_t code) {
  if (code < 0x80) return code == '_' || (code > 0 && absl::ascii_isalpha(code));
  if (code == 0xB5) return true;  // The micro sign, typed for a Greek mu.
  constexpr auto kSymbols = std::to_array<std::pair<int32_t, int32_t>>({{0x80, 0xBF},
                                                                        {0xD7, 0xD7},
                                                                        {0xF7, 0xF7},
                                                                        {0x2000, 0x206F},
                                                                        {0x2190, 0x2BFF},
                                                                        {0x3000, 0x3004},
                                                                        {0x3008, 0x3020},
                                                                        {0xFE10, 0xFE6F},
                                                                        {0xFEFF, 0xFF20},
                                                                        {0xFFF0, 0xFFFF}});
  return std::none_of(kSymbols.begin(), kSymbols.end(), [&](const auto& block) {
    return code >= block.first && code <= block.second;
  });
}

class Lexer {
 public:
  explicit Lexer(absl::string_view text) : rest_(text) {}

  std::vector<Token> Run() {
    while (!rest_.empty()) ScanLine();
    for (size_t level = 1; level < indents_.size(); ++level) Emit(Kind::kDedent, {});
    Emit(Kind::kEnd, {});
    return std::move(tokens_);
  }

  // Where the token being scanned starts.
  Location start() const { return start_; }

 private:
  using Kind = Token::Kind;

  int32_t Peek() const { return rest_.empty() ? '\n' : DecodeUtf8(rest_).code; }

  void Advance() {
    const Character character = DecodeUtf8(rest_);
    rest_.remove_prefix(character.size_bytes);
    here_ = character.code == '\n' ? Location{here_.line + 1, 1}
                                   : Location{here_.line, here_.column + 1};
  }

  // Takes the next `size_bytes`, which end at a character's boundary.
  absl::string_view Take(size_t size_bytes) {
    const absl::string_view taken = rest_.substr(0, size_bytes);
    const size_t left = rest_.size() - taken.size();
    while (rest_.size() > left) Advance();
    return taken;
  }

  void Emit(Kind kind, absl::string_view text) {
    if (std::ssize(tokens_) >= kMaxTokens) Refuse("the text has more than ", kMaxTokens, " tokens");
    tokens_.push_back({kind, start_, text});
  }

  // Stops at the next token or line break, and gives the width of the spaces on the way.
  int64_t SkipBlanks() {
    constexpr int64_t kTabStop = 8;
    int64_t width = 0;
    for (; IsSpace(Peek()); Advance()) {
      if (IsInvisible(Peek()) || Peek() == '\f') continue;
      width += Peek() == '\t' ? kTabStop - width % kTabStop : 1;
    }
    if (Peek() == '#') Take(rest_.find('\n'));
    return width;
  }

  // One logical line, which brackets and backslashes may spread over several.
  void ScanLine() {
    const int64_t indent = SkipBlanks();
    if (Peek() == '\n') return Advance();
    start_ = here_;
    Indent(indent);
    for (; !rest_.empty(); SkipBlanks()) {
      start_ = here_;
      if (Peek() == '\\') {
        JoinLines();
      } else if (Peek() != '\n') {
        ScanToken();
      } else {
        Advance();
        if (brackets_.empty()) break;
      }
    }
    if (!brackets_.empty()) {
      start_ = brackets_.back().location;
      Fail(Quote(brackets_.back().text), " is never closed");
    }
    Emit(Kind::kNewline, {});
  }

  // Unlike in Python, blanks may follow the backslash, since nobody can see that they do.
  void JoinLines() {
    Advance();
    SkipBlanks();
    if (Peek() != '\n') Fail("expected the end of the line after a backslash");
    Advance();
  }

  // The first line sets the margin, so that an indent common to all lines means nothing.
  void Indent(int64_t width) {
    if (indents_.empty() || width > indents_.back()) {
      if (!indents_.empty()) Emit(Kind::kIndent, {});
      indents_.push_back(width);
    }
    for (; indents_.size() > 1 && width < indents_.back(); indents_.pop_back()) {
      Emit(Kind::kDedent, {});
    }
    if (width != indents_.back()) Fail("this line's indent matches no block around it");
  }

  void ScanToken() {
    const int32_t code = Peek();
    // The text ends with a line break, so there is a character after this one.
    if (IsDigit(code) || (code == '.' && IsDigit(rest_[1]))) return ScanNumber();
    if (IsLetter(code)) return ScanName();
    if (code == '"' || code == '\'') return ScanString();
    for (const absl::string_view spelling : kLongPunctuation) {
      if (spelling[0] == code && absl::StartsWith(rest_, spelling)) {
        return Emit(Kind::kPunctuation, Take(spelling.size()));
      }
    }
    if (!absl::StrContains(kShortPunctuation, rest_[0])) FailOnCharacter();
    Emit(Kind::kPunctuation, Take(1));
    MatchBrackets(tokens_.back());
  }

  void ScanName() {
    const absl::string_view from = rest_;
    while (IsLetter(Peek()) || IsDigit(Peek())) Advance();
    const absl::string_view name = from.substr(0, from.size() - rest_.size());
    if (std::ssize(name) > kMaxNameBytes) Refuse("a name has more than ", kMaxNameBytes, " bytes");
    const bool keyword = std::find(kKeywords.begin(), kKeywords.end(), name) != kKeywords.end();
    Emit(keyword ? Kind::kKeyword : Kind::kName, name);
  }

  // Takes any letters that follow too, so that the parser reports "2x" as one bad number.
  void ScanNumber() {
    size_t size = 1;
    for (;; ++size) {
      const char next = rest_[size];
      const bool sign = (next == '+' || next == '-') && absl::ascii_tolower(rest_[size - 1]) == 'e';
      if (!absl::ascii_isalnum(next) && next != '_' && next != '.' && !sign) break;
    }
    Emit(Kind::kNumber, Take(size));
  }

  void ScanString() {
    const bool triple = absl::StartsWith(rest_, R"(""")") || absl::StartsWith(rest_, "'''");
    const absl::string_view quotes = Take(triple ? 3 : 1);
    const size_t size = rest_.find(quotes);
    if (size == absl::string_view::npos ||
        (!triple && absl::StrContains(rest_.substr(0, size), '\n'))) {
      Fail("this string is never closed");
    }
    Emit(Kind::kString, Take(size));
    Take(quotes.size());
  }

  void MatchBrackets(const Token& token) {
    if (token.Is("(") || token.Is("[")) return brackets_.push_back(token);
    if (!token.Is(")") && !token.Is("]")) return;
    if (brackets_.empty()) Fail(Quote(token.text), " closes nothing");
    const Token& open = brackets_.back();
    if (const absl::string_view expected = open.Is("(") ? ")" : "]"; token.text != expected) {
      Fail("expected ", Quote(expected), " to close the ", Quote(open.text), " at ",
           open.location.ToString(), ", found ", Quote(token.text));
    }
    brackets_.pop_back();
  }

  [[noreturn]] void FailOnCharacter() const {
    const Character character = DecodeUtf8(rest_);
    if (character.code == Character::kInvalid || character.code == 0) {
      Fail("expected UTF-8 text, found the byte ", Quote(rest_.substr(0, 1)),
           "; was it saved in another encoding, such as UTF-16?");
    }
    Fail("unexpected character ", Quote(rest_.substr(0, character.size_bytes)),
         absl::StrFormat(" (U+%04X)", character.code));
  }

  absl::string_view rest_;
  Location here_;
  Location start_;
  std::vector<int64_t> indents_;
  std::vector<Token> brackets_;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> Tokenize(const Source& source) {
  Lexer lexer(source.text());
  try {
    return lexer.Run();
  } catch (const GraphError& error) {
    throw GraphError(source.Annotate(error.status(), lexer.start()));
  }
}

}  // namespace gradwire::language

#include "tests/cuda_sim/ptx/tokens.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace gradwire::cuda_sim {
namespace {

bool IsWordCharacter(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '$' || c == '%' || c == '.';
}

size_t LengthThrough(absl::string_view text, absl::string_view end, size_t from) {
  const size_t found = text.find(end, from);
  return found == absl::string_view::npos ? text.size() : found + end.size();
}

size_t TokenLength(absl::string_view text) {
  if (text[0] == '"') return LengthThrough(text, "\"", 1);
  return std::max<size_t>(1, std::ranges::find_if_not(text, IsWordCharacter) - text.begin());
}

size_t BlankLength(absl::string_view text) {
  if (absl::ascii_isspace(text[0])) return 1;
  if (absl::StartsWith(text, "//")) return LengthThrough(text, "\n", 2);
  return absl::StartsWith(text, "/*") ? LengthThrough(text, "*/", 2) : 0;
}

int TakeBase(absl::string_view& digits) {
  for (const absl::string_view prefix : {"0x", "0X", "0f", "0F", "0d", "0D"}) {
    if (absl::ConsumePrefix(&digits, prefix)) return 16;
  }
  return absl::StartsWith(digits, "0") ? 8 : 10;
}

}  // namespace

std::vector<Token> Tokenize(absl::string_view ptx) {
  std::vector<Token> tokens;
  int line = 1;
  while (!ptx.empty()) {
    if (const size_t blank = BlankLength(ptx); blank > 0) {
      line += static_cast<int>(std::ranges::count(ptx.substr(0, blank), '\n'));
      ptx.remove_prefix(blank);
    } else {
      tokens.push_back({ptx.substr(0, TokenLength(ptx)), line});
      ptx.remove_prefix(tokens.back().text.size());
    }
  }
  return tokens;
}

absl::string_view TokenReader::Next() {
  if (done()) RefusePtx("unexpected end");
  return tokens_[position_++].text;
}

bool TokenReader::Take(absl::string_view text) {
  if (Peek() != text) return false;
  ++position_;
  return true;
}

void TokenReader::Expect(absl::string_view text) {
  if (!Take(text)) RefusePtx("expected '", text, "' before '", Peek(), "'");
}

void TokenReader::SkipRestOfLine() {
  while (!done() && tokens_[position_].line == line()) ++position_;
}

bool TokenReader::AtNumber() const {
  return !done() && (Peek() == "-" || absl::ascii_isdigit(Peek()[0]));
}

uint64_t TokenReader::Number() {
  const bool is_negative = Take("-");
  const absl::string_view text = Next();
  absl::string_view digits = absl::StripSuffix(text, "U");
  const int base = TakeBase(digits);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc() || end != digits.end()) RefusePtx("unknown number '", text, "'");
  return is_negative ? -value : value;
}

TokenReader TokenReader::Enclosed(absl::string_view open, absl::string_view close) {
  const size_t start = position_;
  for (int depth = 1; depth > 0;) {
    const absl::string_view text = Next();
    if (text == open) ++depth;
    if (text == close) --depth;
  }
  return TokenReader(tokens_.subspan(start, position_ - 1 - start));
}

}  // namespace gradwire::cuda_sim

#pragma once

#include <cstdint>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/language/syntax/source.h"

namespace gradwire::language {

struct Token {
  enum class Kind : uint8_t {
    kName,
    kKeyword,
    kNumber,
    kString,  // `text` is what lies between the quotes.
    kPunctuation,
    kNewline,  // Ends a statement's line. There is none inside brackets, nor for a blank line.
    kIndent,
    kDedent,
    kEnd,
  };

  Kind kind = Kind::kEnd;
  Location location;
  absl::string_view text;

  // Whether this is the given keyword or punctuation.
  bool Is(absl::string_view spelling) const {
    return (kind == Kind::kKeyword || kind == Kind::kPunctuation) && text == spelling;
  }
};

// The tokens point into `source`, and the last is kEnd. Throws a GraphError that has its location.
std::vector<Token> Tokenize(const Source& source);

}  // namespace gradwire::language

#include "core/language/syntax/source.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/language/utf8.h"

namespace gradwire::language {
namespace {

// The part of `line` around `column`, and a caret under that column.
std::string Excerpt(absl::string_view line, int32_t column) {
  constexpr int32_t kReach = 80;
  const int32_t first = std::max(1, column - kReach);
  std::string shown = first > 1 ? "..." : "";
  const std::string padding(shown.size() + column - first, ' ');
  for (int32_t at = 1; !line.empty() && at <= column + kReach; ++at) {
    const Character character = DecodeUtf8(line);
    if (at >= first) {
      const absl::string_view substitute = character.code == '\t' ? " " : "?";
      absl::StrAppend(&shown,
                      character.IsPrintable() ? line.substr(0, character.size_bytes) : substitute);
    }
    line.remove_prefix(character.size_bytes);
  }
  return absl::StrCat("\n    ", shown, line.empty() ? "" : "...", "\n    ", padding, "^");
}

}  // namespace

std::string Location::ToString() const { return absl::StrCat("line ", line, ", column ", column); }

Source::Source(absl::string_view text)
    : text_(absl::StrReplaceAll(absl::StripPrefix(text, "\xEF\xBB\xBF"), {{"\r\n", "\n"}})) {
  std::replace(text_.begin(), text_.end(), '\r', '\n');
  if (text_.empty() || text_.back() != '\n') text_.push_back('\n');
}

absl::Status Source::Annotate(const absl::Status& error, Location location) const {
  return {error.code(), absl::StrCat(location.ToString(), ": ", error.message(),
                                     Excerpt(Line(location.line), location.column))};
}

absl::string_view Source::Line(int32_t number) const {
  for (const absl::string_view line : absl::StrSplit(text_, '\n')) {
    if (--number == 0) return line;
  }
  return {};
}

}  // namespace gradwire::language

#include "core/engine/name_pattern.h"

#include <optional>

namespace gradwire {
namespace {

void SkipCharacter(absl::string_view& utf8) {
  do {
    utf8.remove_prefix(1);
  } while (!utf8.empty() && (static_cast<unsigned char>(utf8[0]) & 0xC0) == 0x80);
}

}  // namespace

bool IsPattern(absl::string_view text) {
  return text.find_first_of("*?") != absl::string_view::npos;
}

// Only the last star ever needs to take more, so there is one place to go back to.
bool MatchesPattern(absl::string_view name, absl::string_view pattern) {
  struct Rest {
    absl::string_view name;
    absl::string_view pattern;
  };
  std::optional<Rest> after_star;
  while (!name.empty()) {
    if (!pattern.empty() && pattern[0] == '*') {
      pattern.remove_prefix(1);
      after_star = {name, pattern};
    } else if (!pattern.empty() && pattern[0] == '?') {
      pattern.remove_prefix(1);
      SkipCharacter(name);
    } else if (!pattern.empty() && pattern[0] == name[0]) {
      pattern.remove_prefix(1);
      name.remove_prefix(1);
    } else if (after_star) {
      SkipCharacter(after_star->name);
      name = after_star->name;
      pattern = after_star->pattern;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*') == absl::string_view::npos;
}

}  // namespace gradwire

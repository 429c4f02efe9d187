// Patterns of tensors' names: `*` is any text, dots included, and `?` is one character. Unlike in
// fnmatch, brackets and backslashes stand for themselves, since real names have them.
#pragma once

#include "absl/strings/string_view.h"

namespace gradwire {

bool IsPattern(absl::string_view text);
bool MatchesPattern(absl::string_view name, absl::string_view pattern);

}  // namespace gradwire

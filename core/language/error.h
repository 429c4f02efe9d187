// How the language reports mistakes. These throw GraphError, and the interpreter adds the place.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace gradwire::language {

[[noreturn]] void Throw(absl::StatusCode code, absl::string_view message);

// A mistake in the program. Out of line, to keep the frames of recursive callers small.
template <typename... Parts>
[[noreturn, gnu::noinline, gnu::cold]] void Fail(const Parts&... parts) {
  Throw(absl::StatusCode::kInvalidArgument, absl::StrCat(parts...));
}

// A limit that the program went past.
template <typename... Parts>
[[noreturn, gnu::noinline, gnu::cold]] void Refuse(const Parts&... parts) {
  Throw(absl::StatusCode::kResourceExhausted, absl::StrCat(parts...));
}

// A user's text for a message: in quotes, escaped, and cut short where it is long.
std::string Quote(absl::string_view text);

// The first few `names`, quoted and in order, and how many more there are.
std::string QuoteSome(absl::Span<const absl::string_view> names);

// "; did you mean 'x'?" for the candidate nearest to `name`, or nothing where none is near.
std::string Suggestion(absl::string_view name, absl::Span<const absl::string_view> candidates);

}  // namespace gradwire::language

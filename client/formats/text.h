// Text as people save it, and as a terminal may be given it.
#pragma once

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace gradwire::client {

// To UTF-8 with no byte-order mark: from UTF-8, or from UTF-16 or UTF-32 with one.
absl::StatusOr<std::string> DecodeText(absl::string_view bytes);

bool IsUtf8(absl::string_view text);
// With U+FFFD in place of what is not UTF-8.
std::string MendUtf8(absl::string_view text);
// `text` must be UTF-8.
size_t CountCharacters(absl::string_view text);

// Spells out whatever could move a terminal's cursor, reorder its line or break its decoding.
std::string Printable(absl::string_view text);
// The same in quotes, and cut short if it is very long.
std::string Quoted(absl::string_view text);

template <typename... Parts>
absl::Status Malformed(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Puts "`place`: " before a failure's message.
absl::Status At(absl::string_view place, const absl::Status& status);

template <typename T>
absl::StatusOr<T> At(absl::string_view place, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return At(place, result.status());
}

}  // namespace gradwire::client

#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace gradwire::language {

// Both count from 1, and a column counts characters.
struct Location {
  int32_t line = 1;
  int32_t column = 1;

  std::string ToString() const;  // "line 3, column 9"
};

// A program's text, without its byte-order mark and with every line ended by "\n".
class Source {
 public:
  explicit Source(absl::string_view text);

  absl::string_view text() const { return text_; }

  // `error` with the location before its message, and the source line and a caret after it.
  absl::Status Annotate(const absl::Status& error, Location location) const;

 private:
  absl::string_view Line(int32_t number) const;

  std::string text_;
};

}  // namespace gradwire::language

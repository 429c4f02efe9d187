// JSON as a series of events. Its source is the only one to include the slow-building parser.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace gradwire::client {

struct JsonEvent {
  enum Kind { kObject, kKey, kObjectEnd, kList, kListEnd, kString, kInteger, kFloat, kBool, kNull };

  Kind kind;
  // Of a key or a string.
  absl::string_view text;
  // Of an integer or a bool.
  int64_t integer = 0;
  // Of a float, which an integer beyond int64 also is.
  double number = 0;
};

// Stops at the first failure, of the syntax or of `visit`. It skips comments, and doesn't recurse.
absl::Status VisitJson(absl::string_view text,
                       absl::FunctionRef<absl::Status(const JsonEvent&)> visit);

}  // namespace gradwire::client

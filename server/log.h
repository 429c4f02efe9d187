// The log, on standard error: one JSON object on each line, whatever its texts hold.
#pragma once

#include <initializer_list>

#include "absl/strings/string_view.h"

namespace gradwire::server {

// One with an empty value is left out.
struct LogField {
  absl::string_view name;
  absl::string_view value;
};

void LogInfo(absl::string_view message, std::initializer_list<LogField> fields = {});
void LogError(absl::string_view message, std::initializer_list<LogField> fields = {});

// For what clients can cause at will. Past some lines a second it writes none, and later says how
// many it left out.
void LogSparingly(absl::string_view message, std::initializer_list<LogField> fields);

}  // namespace gradwire::server

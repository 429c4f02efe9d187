// The log, on standard error. Each message is escaped, so it is always exactly one line.
#pragma once

#include "absl/strings/string_view.h"

namespace gradwire::server {

void LogInfo(absl::string_view message);
void LogError(absl::string_view message);

}  // namespace gradwire::server

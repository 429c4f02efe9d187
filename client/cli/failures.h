// Why a command failed, and how it says so.
#pragma once

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/status.h"

namespace gradwire::client {

enum class ExitCode {
  kSuccess = 0,
  kRefused = 1,
  kUsage = 2,
  kUnreachable = 3,
  kBadFile = 4,
  kNotFound = 5,
  kCheckFailed = 6,
};

inline constexpr char kUsageReason[] = "INVALID_COMMAND";
inline constexpr char kFileReason[] = "INVALID_FILE";

template <typename... Parts>
absl::Status UsageError(const Parts&... parts) {
  return Failure(absl::StatusCode::kInvalidArgument, absl::StrCat(parts...), kUsageReason);
}

// "'path': cause".
absl::Status FileError(absl::string_view path, absl::string_view cause);

// On standard error, and with `json` on standard output too.
ExitCode ReportFailure(const absl::Status& status, bool json);

}  // namespace gradwire::client

#include "client/cli/failures.h"

#include <cstdio>
#include <optional>
#include <string>

#include "absl/strings/str_format.h"
#include "client/cli/display.h"
#include "client/formats/json_writer.h"
#include "client/formats/text.h"

namespace gradwire::client {
namespace {

ExitCode ExitCodeOf(const absl::Status& status, const std::optional<std::string>& reason) {
  if (reason == kUsageReason) return ExitCode::kUsage;
  if (reason == kFileReason) return ExitCode::kBadFile;
  switch (ReasonOf(status)) {
    case ErrorReason::kInvalidModel: return ExitCode::kBadFile;
    case ErrorReason::kNameNotFound:
    case ErrorReason::kHandleNotFound: return ExitCode::kNotFound;
    case ErrorReason::kOutcomeUnknown: return ExitCode::kUnreachable;
    default: break;
  }
  const bool unanswered = IsTransient(status) || absl::IsDeadlineExceeded(status);
  return unanswered ? ExitCode::kUnreachable : ExitCode::kRefused;
}

}  // namespace

absl::Status FileError(absl::string_view path, absl::string_view cause) {
  return Failure(absl::StatusCode::kInvalidArgument, absl::StrCat(Quoted(path), ": ", cause),
                 kFileReason);
}

ExitCode ReportFailure(const absl::Status& status, bool json) {
  std::optional<std::string> reason;
  if (const auto payload = status.GetPayload(kReasonKey)) reason = std::string(*payload);
  absl::FPrintF(stderr, "gradwire: %s\n", PrintableLines(status.message()));
  if (json) {
    const Json error = Json::Object({{"code", absl::StatusCodeToString(status.code())},
                                     {"reason", reason},
                                     {"message", status.message()}});
    absl::PrintF("%s\n", Json::Object({{"error", error}}).text());
  }
  return ExitCodeOf(status, reason);
}

}  // namespace gradwire::client

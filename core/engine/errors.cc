#include "core/engine/errors.h"

#include <cmath>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"

namespace gradwire {
namespace {

constexpr absl::string_view kReasonPayload = "gradwire/reason";

absl::StatusCode CodeOf(Reason reason) {
  switch (reason) {
    case Reason::kInvalidRequest:
    case Reason::kInvalidTensor:
    case Reason::kInvalidGraph:
    case Reason::kInvalidModel:
    case Reason::kIndexOutOfRange:
    case Reason::kWrongHandleKind:
    case Reason::kRequestIdReused:
    case Reason::kCollectiveMismatch:
    case Reason::kParametersMismatch: return absl::StatusCode::kInvalidArgument;
    case Reason::kHandleNotFound:
    case Reason::kNameNotFound:
    case Reason::kLeaseNotFound: return absl::StatusCode::kNotFound;
    case Reason::kEmptyGradients:
    case Reason::kStaleGradient:
    case Reason::kNonFiniteGradient:
    case Reason::kNonFiniteValue:
    case Reason::kSavingOff:
    case Reason::kNoGroup:
    case Reason::kRanksDiverged:
    case Reason::kNoWeight: return absl::StatusCode::kFailedPrecondition;
    case Reason::kReplyTooLarge:
    case Reason::kOutOfMemory:
    case Reason::kDiskFull:
    case Reason::kLimitExceeded: return absl::StatusCode::kResourceExhausted;
    case Reason::kPeerFailed:
    case Reason::kServerStopping: return absl::StatusCode::kUnavailable;
    case Reason::kNameTaken: return absl::StatusCode::kAlreadyExists;
    case Reason::kOutcomeUnknown: return absl::StatusCode::kAborted;
    case Reason::kWeightNotReached: return absl::StatusCode::kDeadlineExceeded;
    case Reason::kCancelled: return absl::StatusCode::kCancelled;
    case Reason::kUnsupportedModel: return absl::StatusCode::kUnimplemented;
    case Reason::kUnauthenticated: return absl::StatusCode::kUnauthenticated;
    case Reason::kDamagedState: return absl::StatusCode::kDataLoss;
    case Reason::kServerFault: break;
  }
  return absl::StatusCode::kInternal;
}

bool ContinuesCharacter(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

}  // namespace

absl::Status Failure(Reason reason, absl::string_view message) {
  return WithReason(absl::Status(CodeOf(reason), message), reason);
}

absl::Status WithReason(absl::Status status, Reason reason) {
  if (status.code() == CodeOf(reason) && !status.GetPayload(kReasonPayload).has_value()) {
    const char code = static_cast<char>(reason);
    status.SetPayload(kReasonPayload, absl::Cord(absl::string_view(&code, 1)));
  }
  return status;
}

absl::Status DeviceFailure(absl::Status status) {
  return WithReason(WithReason(std::move(status), Reason::kIndexOutOfRange), Reason::kOutOfMemory);
}

Reason ReasonOf(const absl::Status& status) {
  if (const auto payload = status.GetPayload(kReasonPayload)) {
    return static_cast<Reason>((*payload)[0]);
  }
  if (absl::IsCancelled(status)) return Reason::kCancelled;
  if (absl::IsUnauthenticated(status)) return Reason::kUnauthenticated;
  if (absl::IsInvalidArgument(status)) return Reason::kInvalidRequest;
  return absl::IsResourceExhausted(status) ? Reason::kLimitExceeded : Reason::kServerFault;
}

std::string Shorten(absl::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return std::string(text);
  size_t end = max_bytes;
  while (end > 0 && ContinuesCharacter(text[end])) --end;
  return absl::StrCat(text.substr(0, end), "...");
}

std::string Quote(absl::string_view text) {
  constexpr size_t kMaxBytes = 100;
  return absl::StrCat("'", absl::Utf8SafeCHexEscape(Shorten(text, kMaxBytes)), "'");
}

absl::Status CheckFiniteAndNotNegative(absl::string_view what, double number) {
  if (std::isfinite(number) && number >= 0) return absl::OkStatus();
  return InvalidRequest(what, " must be finite and at least 0, but is ", number);
}

}  // namespace gradwire

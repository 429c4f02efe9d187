// Statuses that say, in a form that programs can read, why a call failed.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace gradwire {

enum class Reason : uint8_t {
  kInvalidRequest,
  kInvalidTensor,
  kInvalidGraph,
  kIndexOutOfRange,
  kHandleNotFound,
  kLeaseNotFound,
  kWrongHandleKind,
  kParametersMismatch,
  kEmptyGradients,
  kNoWeight,
  kReplyTooLarge,
  kOutOfMemory,
  kLimitExceeded,
  kServerFault,
  kServerStopping,
  kNameTaken,
  kNameNotFound,
  kRequestIdReused,
  kOutcomeUnknown,
  kStaleGradient,
  kNonFiniteGradient,
  kWeightNotReached,
  kCancelled,
  kNonFiniteValue,
  kInvalidModel,
  kUnsupportedModel,
  kUnauthenticated,
  kSavingOff,
  kDiskFull,
  kDamagedState,
  kNoGroup,
  kCollectiveMismatch,
  kRanksDiverged,
  kPeerFailed,
};

// An error with the reason's status code.
absl::Status Failure(Reason reason, absl::string_view message);

template <typename... Parts>
absl::Status Failure(Reason reason, const Parts&... parts) {
  return Failure(reason, absl::string_view(absl::StrCat(parts...)));
}

template <typename... Parts>
absl::Status InvalidRequest(const Parts&... parts) {
  return Failure(Reason::kInvalidRequest, parts...);
}

// Gives `reason` to a lower layer's error, if that has none yet and has the reason's code.
absl::Status WithReason(absl::Status status, Reason reason);
// The same for the errors of a device, where an invalid argument can only be an index.
absl::Status DeviceFailure(absl::Status status);

// Of an error. One that was given no reason has the most general one for its code.
Reason ReasonOf(const absl::Status& status);

// `text`, cut between characters and marked with "..." if it is longer than `max_bytes`.
std::string Shorten(absl::string_view text, size_t max_bytes);
// A client's text as it appears in a message: quoted, escaped and short.
std::string Quote(absl::string_view text);

// For weights and rates. `what` names the number in the message.
absl::Status CheckFiniteAndNotNegative(absl::string_view what, double number);

}  // namespace gradwire

// Why a call failed.
#pragma once

#include "absl/status/status.h"

namespace gradwire::client {

// Numbered as in the protocol, whose errors.proto explains each. A newer server may have more.
enum class ErrorReason {
  // No failure, one of the network, or one that this client doesn't know.
  kNone = 0,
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

ErrorReason ReasonOf(const absl::Status& status);

}  // namespace gradwire::client

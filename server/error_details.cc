#include "server/error_details.h"

#include "absl/strings/strip.h"
#include "core/engine/errors.h"

namespace gradwire::server {
namespace {

// Clients refuse more than 8 KiB of trailers. The message is in them twice, and escaping can triple
// one of the copies.
constexpr size_t kMaxErrorTextBytes = 1600;

v1::ErrorReason EncodeReason(Reason reason) {
  switch (reason) {
    case Reason::kInvalidRequest: return v1::ERROR_REASON_INVALID_REQUEST;
    case Reason::kInvalidTensor: return v1::ERROR_REASON_INVALID_TENSOR;
    case Reason::kInvalidGraph: return v1::ERROR_REASON_INVALID_GRAPH;
    case Reason::kIndexOutOfRange: return v1::ERROR_REASON_INDEX_OUT_OF_RANGE;
    case Reason::kHandleNotFound: return v1::ERROR_REASON_HANDLE_NOT_FOUND;
    case Reason::kLeaseNotFound: return v1::ERROR_REASON_LEASE_NOT_FOUND;
    case Reason::kWrongHandleKind: return v1::ERROR_REASON_WRONG_HANDLE_KIND;
    case Reason::kParametersMismatch: return v1::ERROR_REASON_PARAMETERS_MISMATCH;
    case Reason::kEmptyGradients: return v1::ERROR_REASON_EMPTY_GRADIENTS;
    case Reason::kNoWeight: return v1::ERROR_REASON_NO_WEIGHT;
    case Reason::kReplyTooLarge: return v1::ERROR_REASON_REPLY_TOO_LARGE;
    case Reason::kOutOfMemory: return v1::ERROR_REASON_OUT_OF_MEMORY;
    case Reason::kLimitExceeded: return v1::ERROR_REASON_LIMIT_EXCEEDED;
    case Reason::kServerStopping: return v1::ERROR_REASON_SERVER_STOPPING;
    case Reason::kNameTaken: return v1::ERROR_REASON_NAME_TAKEN;
    case Reason::kNameNotFound: return v1::ERROR_REASON_NAME_NOT_FOUND;
    case Reason::kRequestIdReused: return v1::ERROR_REASON_REQUEST_ID_REUSED;
    case Reason::kOutcomeUnknown: return v1::ERROR_REASON_OUTCOME_UNKNOWN;
    case Reason::kStaleGradient: return v1::ERROR_REASON_STALE_GRADIENT;
    case Reason::kNonFiniteGradient: return v1::ERROR_REASON_NON_FINITE_GRADIENT;
    case Reason::kWeightNotReached: return v1::ERROR_REASON_WEIGHT_NOT_REACHED;
    case Reason::kCancelled: return v1::ERROR_REASON_CANCELLED;
    case Reason::kNonFiniteValue: return v1::ERROR_REASON_NON_FINITE_VALUE;
    case Reason::kInvalidModel: return v1::ERROR_REASON_INVALID_MODEL;
    case Reason::kUnsupportedModel: return v1::ERROR_REASON_UNSUPPORTED_MODEL;
    case Reason::kUnauthenticated: return v1::ERROR_REASON_UNAUTHENTICATED;
    case Reason::kSavingOff: return v1::ERROR_REASON_SAVING_OFF;
    case Reason::kDiskFull: return v1::ERROR_REASON_DISK_FULL;
    case Reason::kDamagedState: return v1::ERROR_REASON_DAMAGED_STATE;
    case Reason::kNoGroup: return v1::ERROR_REASON_NO_GROUP;
    case Reason::kCollectiveMismatch: return v1::ERROR_REASON_COLLECTIVE_MISMATCH;
    case Reason::kRanksDiverged: return v1::ERROR_REASON_RANKS_DIVERGED;
    case Reason::kPeerFailed: return v1::ERROR_REASON_PEER_FAILED;
    case Reason::kServerFault: break;
  }
  return v1::ERROR_REASON_SERVER_FAULT;
}

}  // namespace

v1::ErrorInfo InfoOf(const absl::Status& error) {
  const std::string& reason = v1::ErrorReason_Name(EncodeReason(ReasonOf(error)));
  v1::ErrorInfo info;
  info.set_reason(std::string(absl::StripPrefix(reason, "ERROR_REASON_")));
  info.set_domain("gradwire");
  return info;
}

ErrorDetails DetailsOf(const absl::Status& error) {
  v1::RpcStatus status;
  status.set_code(error.raw_code());
  status.set_message(Shorten(error.message(), kMaxErrorTextBytes));
  google::protobuf::Any& detail = *status.add_details();
  detail.set_type_url("type.googleapis.com/google.rpc.ErrorInfo");
  detail.set_value(InfoOf(error).SerializeAsString());
  return {.message = status.message(), .trailer = status.SerializeAsString()};
}

}  // namespace gradwire::server

// Making and passing on failures.
#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "absl/strings/string_view.h"
#include "gradwire/errors.h"

// The client depends on nothing in core/, so it has these macros of its own.
#define RETURN_IF_ERROR(...)                                   \
  do {                                                         \
    if (absl::Status failure = (__VA_ARGS__); !failure.ok()) { \
      return failure;                                          \
    }                                                          \
  } while (false)

#define ASSIGN_OR_RETURN(target, ...) \
  ASSIGN_OR_RETURN_AS(JOIN(result_, __LINE__), target, __VA_ARGS__)

#define ASSIGN_OR_RETURN_AS(result, target, ...)       \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return std::move(result).status(); \
  target = *std::move(result)

#define JOIN(a, b) JOIN_TOKENS(a, b)
#define JOIN_TOKENS(a, b) a##b

namespace gradwire::client {

inline constexpr char kReasonKey[] = "gradwire/reason";

// `reason` is spelled as on the wire, such as "NAME_TAKEN", and shows when the status is printed.
inline absl::Status Failure(absl::StatusCode code, absl::string_view message,
                            absl::string_view reason) {
  absl::Status status(code, message);
  status.SetPayload(kReasonKey, absl::Cord(reason));
  return status;
}

// Whether the failure is the connection's rather than the call's.
inline bool IsTransient(const absl::Status& status) {
  // A collective can only be repeated by all its ranks together.
  if (ReasonOf(status) == ErrorReason::kPeerFailed) return false;
  return absl::IsUnavailable(status) || ReasonOf(status) == ErrorReason::kCancelled;
}

// A mistake that the client finds by itself, reported as the server would.
inline absl::Status InvalidRequest(absl::string_view message) {
  return Failure(absl::StatusCode::kInvalidArgument, message, "INVALID_REQUEST");
}

}  // namespace gradwire::client

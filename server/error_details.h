#pragma once

#include <string>

#include "absl/status/status.h"
#include "gradwire/v1/errors.pb.h"

namespace gradwire::server {

// An error as it goes on the wire.
struct ErrorDetails {
  std::string message;  // Short enough that clients accept the trailers.
  std::string trailer;  // A google.rpc.Status with an ErrorInfo, for grpc-status-details-bin.
};

v1::ErrorInfo InfoOf(const absl::Status& error);
ErrorDetails DetailsOf(const absl::Status& error);

}  // namespace gradwire::server

#include "server/grpc_caller.h"

#include <grpcpp/server_context.h>

#include <chrono>
#include <utility>

#include "core/base/status.h"
#include "server/credentials.h"
#include "server/streams.h"

namespace gradwire::server {

absl::Status GrpcCaller::Stopping() {
  return Failure(Reason::kServerStopping, "the server is stopping");
}

absl::Time GrpcCaller::deadline() const { return absl::FromChrono(call_.deadline()); }

bool GrpcCaller::is_late() const { return std::chrono::system_clock::now() > call_.deadline(); }

absl::StatusOr<std::string> GrpcCaller::Identify() {
  if (tokens_ == nullptr) return tenant_;
  accepted_by_ = tokens_->list();
  GW_ASSIGN_OR_RETURN(tenant_, Authenticate(*accepted_by_, AuthorizationOf(call_)));
  return tenant_;
}

absl::Status GrpcCaller::CheckPresent() const {
  // gRPC's own word of the deadline may still be waiting in a queue.
  if (is_cancelled_() || is_late()) return ClientHasGone();
  if (tokens_ == nullptr) return absl::OkStatus();
  std::shared_ptr<const TokenList> list = tokens_->list();
  if (list == accepted_by_) return absl::OkStatus();
  if (Authenticate(*list, AuthorizationOf(call_)).value_or("") != tenant_) {
    return Failure(Reason::kUnauthenticated, "the token has been revoked");
  }
  accepted_by_ = std::move(list);
  return absl::OkStatus();
}

}  // namespace gradwire::server

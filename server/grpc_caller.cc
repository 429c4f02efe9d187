#include "server/grpc_caller.h"

#include <grpcpp/server_context.h>

#include <utility>

#include "core/base/status.h"
#include "server/credentials.h"
#include "server/streams.h"

namespace gradwire::server {

absl::Status GrpcCaller::Stopping() {
  return Failure(Reason::kServerStopping, "the server is stopping");
}

absl::StatusOr<std::string> GrpcCaller::TenantIn(const TokenList& list) const {
  const auto header = call_.client_metadata().find("authorization");
  if (header == call_.client_metadata().end()) return Authenticate(list, "");
  return Authenticate(list, {header->second.data(), header->second.size()});
}

absl::StatusOr<std::string> GrpcCaller::Identify() {
  if (tokens_ == nullptr) return tenant_;
  accepted_by_ = tokens_->list();
  GW_ASSIGN_OR_RETURN(tenant_, TenantIn(*accepted_by_));
  return tenant_;
}

absl::Status GrpcCaller::CheckPresent() const {
  if (call_.IsCancelled()) return ClientHasGone();
  if (tokens_ == nullptr) return absl::OkStatus();
  std::shared_ptr<const TokenList> list = tokens_->list();
  if (list == accepted_by_) return absl::OkStatus();
  if (TenantIn(*list).value_or("") != tenant_) {
    return Failure(Reason::kUnauthenticated, "the token has been revoked");
  }
  accepted_by_ = std::move(list);
  return absl::OkStatus();
}

}  // namespace gradwire::server

#include <chrono>

#include "core/base/status.h"
#include "core/engine/errors.h"
#include "server/handlers.h"
#include "server/messages.h"

namespace gradwire::server {
namespace {

absl::StatusOr<Clock::duration> DecodeTtl(const v1::GrantLeaseRequest& request,
                                          Clock::duration max_ttl) {
  constexpr std::chrono::seconds kDefaultTtl(60);
  if (!request.has_ttl()) return kDefaultTtl;
  // In floating point, where no number of seconds overflows.
  using Seconds = std::chrono::duration<double>;
  const Seconds ttl =
      Seconds(request.ttl().seconds()) + std::chrono::nanoseconds(request.ttl().nanos());
  if (ttl.count() > 0 && ttl <= max_ttl) return std::chrono::round<Clock::duration>(ttl);
  return InvalidRequest("the ttl must be above 0 and at most ", Seconds(max_ttl).count(),
                        " seconds, but is ", ttl.count());
}

}  // namespace

absl::Status Handle(const v1::GrantLeaseRequest& request, v1::GrantLeaseResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const Clock::duration ttl,
                      DecodeTtl(request, context.backend().handles.options().max_lease_ttl));
  GW_ASSIGN_OR_RETURN(*reply.mutable_lease(), context.Keep(Lease{ttl}));
  Encode(ttl, *reply.mutable_ttl());
  return absl::OkStatus();
}

absl::Status Handle(const v1::KeepLeaseAliveRequest& request, v1::KeepLeaseAliveResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const Lease lease, context.Find<Lease>(request.lease()));
  Encode(lease.ttl, *reply.mutable_ttl());
  return absl::OkStatus();
}

absl::Status Handle(const v1::RevokeLeaseRequest& request, v1::RevokeLeaseResponse& /*reply*/,
                    CallContext& context) {
  GW_RETURN_IF_ERROR(HandleTable::CheckIsLease(request.lease()));
  context.Release(request.lease());
  return absl::OkStatus();
}

absl::Status Handle(const v1::ReleaseRequest& request, v1::ReleaseResponse& /*reply*/,
                    CallContext& context) {
  return ReleaseObjects(request.handles(), context);
}

}  // namespace gradwire::server

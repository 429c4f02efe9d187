#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "server/caller.h"
#include "server/metrics.h"
#include "server/tokens.h"

namespace grpc {
class ServerContext;
}

namespace gradwire::server {

// The client of one gRPC call. Used by one thread at a time.
class GrpcCaller final : public Caller {
 public:
  // All must outlive this. `tokens` is null where the server asks for none.
  GrpcCaller(const grpc::ServerContext& call, std::function<bool()> is_cancelled,
             const TokenFile* tokens, const std::atomic<bool>& stopping, Metrics& metrics)
      : call_(call),
        is_cancelled_(std::move(is_cancelled)),
        tokens_(tokens),
        stopping_(stopping),
        metrics_(metrics) {}

  static absl::Status Stopping();

  // The tenant.
  absl::StatusOr<std::string> Identify();

  // Also fails once the call's token has been revoked, which ends a stream.
  absl::Status CheckPresent() const override;
  absl::Status CheckWanted() const override { return stopping_ ? Stopping() : CheckPresent(); }
  absl::Time deadline() const override;
  bool is_late() const;

  void NoteRequestId(absl::string_view id) const override { request_id_ = std::string(id); }
  void NoteCost(const CallStats& stats) const override { metrics_.RecordCost(stats); }
  void NoteCollective(const CollectiveCost& cost) const override {
    metrics_.RecordCollective(cost);
  }
  void NoteRefusal(Reason reason) const override { metrics_.RecordRefusal(reason); }

  // The latest, for a stream.
  const std::string& request_id() const { return request_id_; }

 private:
  const grpc::ServerContext& call_;
  const std::function<bool()> is_cancelled_;
  const TokenFile* const tokens_;
  const std::atomic<bool>& stopping_;
  Metrics& metrics_;
  std::string tenant_;
  mutable std::shared_ptr<const TokenList> accepted_by_;
  mutable std::string request_id_;
};

}  // namespace gradwire::server

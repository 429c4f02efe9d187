#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/base/job.h"
#include "core/base/stopwatch.h"
#include "gradwire/v1/group.pb.h"
#include "server/call_context.h"
#include "server/group/meeting.h"

namespace gradwire::server {

// What every collective goes through on one rank: Agree, and then Move. While it lives, the
// thread's job ends at its deadline.
class Collective {
 public:
  // `handle` is the one that the call names, and `object` the gradient set or the parameters.
  static absl::StatusOr<std::unique_ptr<Collective>> Begin(const v1::Collective& request,
                                                           absl::string_view handle,
                                                           const SharedObject& object,
                                                           CallContext& context);
  ~Collective();

  int rank() const { return group_.options.rank; }
  int size() const { return group_.options.size(); }
  const std::string& id() const { return id_; }
  // The same on all ranks, and for no other collective. Known after Agree.
  const std::string& meeting_name() const { return meeting_.name(); }

  // Waits for all the ranks and for the group's turn, and gives their offers. Fails alike on all
  // unless they have the same `terms`, which are words for people, and the same tensors.
  absl::StatusOr<std::vector<peer::Offer>> Agree(std::vector<std::string> terms,
                                                 const Schema& schema, peer::Offer offer);

  // Gives every rank's text.
  absl::StatusOr<std::vector<std::string>> Exchange(std::string text);

  // Once all the ranks are ready, and connected, calls `move`.
  absl::Status Move(int64_t size_bytes,
                    absl::FunctionRef<absl::Status(Communicator&, absl::Time deadline)> move);

 private:
  Collective(Group& group, std::string id, absl::Duration timeout, CallContext& context);

  absl::Status CheckWanted() const;
  absl::Status TakeTurn();
  absl::Status Connect();
  absl::Status NameMismatch(const std::vector<std::string>& terms);

  Group& group_;
  CallContext& context_;
  const std::string id_;
  const absl::Duration timeout_;
  const absl::Time deadline_;
  JobScope job_;
  Meeting meeting_;
  std::string object_claim_;
  std::optional<Stopwatch> turn_;  // While it has the turn.
  CollectiveCost cost_;
};

}  // namespace gradwire::server

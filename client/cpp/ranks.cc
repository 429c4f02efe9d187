#include "client/cpp/ranks.h"

#include <future>
#include <random>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/status.h"

namespace gradwire::client {

absl::Status Ranks::Outcomes::Cause() const {
  // A rank's own failure says more than that of one which waited for it.
  const auto vagueness = [](const absl::Status& status) {
    return std::pair(status.ok(), ReasonOf(status) == ErrorReason::kPeerFailed);
  };
  const auto cause = absl::c_min_element(
      by_rank, [&](const auto& a, const auto& b) { return vagueness(a) < vagueness(b); });
  absl::Status named(cause->code(),
                     absl::StrCat("on rank ", cause - by_rank.begin(), ": ", cause->message()));
  if (const auto reason = cause->GetPayload(kReasonKey)) named.SetPayload(kReasonKey, *reason);
  return named;
}

std::optional<int> Ranks::Outcomes::FirstSuccess() const {
  const auto found = absl::c_find(by_rank, absl::OkStatus());
  return found == by_rank.end() ? std::nullopt
                                : std::optional(static_cast<int>(found - by_rank.begin()));
}

bool Ranks::Outcomes::ChangedNothing() const {
  return absl::c_none_of(by_rank, [](const absl::Status& status) {
    return ReasonOf(status) == ErrorReason::kNone ||
           ReasonOf(status) == ErrorReason::kOutcomeUnknown;
  });
}

Ranks::Ranks(std::vector<std::string> addresses, GroupOptions options)
    : addresses_(std::move(addresses)), options_(std::move(options)), members_(size()) {}

absl::Status Ranks::Connect(int rank) {
  ASSIGN_OR_RETURN(const Client client, Client::Connect(addresses_[rank], options_.connect));
  ASSIGN_OR_RETURN(const ServerInfo info, client.Info());
  if (info.rank != rank || std::max(info.group_size, 1) != size()) {
    return InvalidRequest(
        absl::StrCat("the server at ", addresses_[rank], " is ",
                     info.group_size > 0 ? absl::StrCat("rank ", info.rank, " of ", info.group_size)
                                         : "in no group",
                     ": list all of a group's servers, by rank"));
  }
  ASSIGN_OR_RETURN(members_[rank].witness, client.InitializeParameters("alive = 1"));
  members_[rank].client = client;
  members_[rank].is_in_group = info.group_size > 0;
  return absl::OkStatus();
}

absl::Status Ranks::Replicate(const std::shared_ptr<Replicated>& object) {
  RETURN_IF_ERROR(CheckWhole());
  object->handles.assign(size(), Handle(nullptr));
  RETURN_IF_ERROR(Attempt([&](int rank) -> absl::Status {
                    ASSIGN_OR_RETURN(
                        object->handles[rank],
                        object->make(members_[rank].client.value(), rank, /*is_lost=*/false));
                    return absl::OkStatus();
                  }).Cause());
  std::erase_if(objects_, [](const auto& each) { return each.expired(); });
  objects_.push_back(object);
  return absl::OkStatus();
}

Ranks::Outcomes Ranks::Attempt(Call call) const {
  std::vector<std::future<absl::Status>> others;
  for (int rank = 1; rank < size(); ++rank)
    others.push_back(std::async(std::launch::async, call, rank));
  Outcomes outcomes = {{call(0)}};
  for (std::future<absl::Status>& other : others) outcomes.by_rank.push_back(other.get());
  return outcomes;
}

absl::Status Ranks::Change(Call call) {
  RETURN_IF_ERROR(CheckWhole());
  const Outcomes outcomes = Attempt(call);
  needs_repair_ = !outcomes.Cause().ok() && !outcomes.ChangedNothing();
  return outcomes.Cause();
}

absl::Status Ranks::CheckWhole() const {
  if (!needs_repair_) return absl::OkStatus();
  return Failure(absl::StatusCode::kFailedPrecondition,
                 "an earlier call reached only some ranks: call Repair", "RANKS_DIVERGED");
}

Collective Ranks::NewCollective(absl::Duration timeout) {
  std::random_device random;
  return {absl::StrCat(absl::Hex(random()), "-", absl::Hex(random())), timeout};
}

absl::Status Ranks::AllReduce(Replicated& gradients) {
  RETURN_IF_ERROR(CheckWhole());
  if (gradients.is_summed || !members_[0].is_in_group) return absl::OkStatus();
  const Collective collective =
      gradients.collective.value_or(NewCollective(options_.collective_timeout));
  gradients.collective = collective;
  RETURN_IF_ERROR(Attempt([&](int rank) {
                    return client::AllReduce(GradientSet(gradients.handles[rank]), collective,
                                             options_.bfloat16);
                  }).Cause());
  gradients.is_summed = true;
  return absl::OkStatus();
}

absl::Status Ranks::Broadcast(const Replicated& object, std::optional<int> root) {
  if (!members_[0].is_in_group) return absl::OkStatus();
  const Collective collective = NewCollective(options_.collective_timeout);
  return Attempt([&](int rank) {
           const Handle& own = object.handles[rank];
           return (object.kind == Replicated::Kind::kOptimizer
                       ? client::Broadcast(Optimizer(own), root, collective)
                       : client::Broadcast(Parameters(own), root, collective))
               .status();
         })
      .Cause();
}

absl::Status Ranks::Clear(Replicated& gradients, int first) {
  RETURN_IF_ERROR(Change([&](int rank) {
    return rank < first ? absl::OkStatus() : GradientSet(gradients.handles[rank]).Clear();
  }));
  gradients.collective.reset();
  gradients.is_summed = false;
  return absl::OkStatus();
}

absl::Status Ranks::Restore(const Objects& objects) {
  RETURN_IF_ERROR(Attempt([&](int rank) {
                    const absl::Status seen = members_[rank].witness.value().Describe().status();
                    members_[rank].is_lost |= absl::IsNotFound(seen);
                    return absl::IsNotFound(seen) ? absl::OkStatus() : seen;
                  }).Cause());
  const auto is_unsaved = [](const auto& it) { return it->is_trained && !it->is_named; };
  if (absl::c_all_of(members_, std::mem_fn(&Member::is_lost)) &&
      absl::c_any_of(objects, is_unsaved)) {
    return absl::DataLossError(
        "every server has lost trained parameters or an optimizer, with no name to be saved under");
  }
  return Attempt([&](int rank) -> absl::Status {
           if (!members_[rank].is_lost) return absl::OkStatus();
           RETURN_IF_ERROR(Connect(rank));
           for (const auto& object : objects) {
             ASSIGN_OR_RETURN(object->handles[rank],
                              object->make(members_[rank].client.value(), rank, /*is_lost=*/true));
           }
           return absl::OkStatus();
         })
      .Cause();
}

absl::Status Ranks::Level(const Replicated& parameters, const Objects& objects) {
  std::vector<std::pair<int64_t, bool>> newness(size());
  RETURN_IF_ERROR(Attempt([&](int rank) -> absl::Status {
                    ASSIGN_OR_RETURN(const ParametersInfo info,
                                     Parameters(parameters.handles[rank]).Describe());
                    newness[rank] = {info.version, !members_[rank].is_lost};
                    return absl::OkStatus();
                  }).Cause());
  const int root = static_cast<int>(absl::c_max_element(newness) - newness.begin());
  if (parameters.is_trained && newness[root].first == 0)
    return absl::DataLossError("every server has lost the parameters, and no save holds a step");
  bool has_optimizer = false;
  for (const auto& object : objects) {
    if (object->parameters.get() != &parameters) continue;
    RETURN_IF_ERROR(Broadcast(*object, root));
    has_optimizer = true;
  }
  return has_optimizer ? absl::OkStatus() : Broadcast(parameters, root);
}

absl::Status Ranks::Repair() {
  needs_repair_ = true;
  Objects objects;
  for (const auto& each : objects_) {
    if (auto alive = each.lock()) objects.push_back(std::move(alive));
  }
  RETURN_IF_ERROR(Restore(objects));
  for (const auto& object : objects) {
    if (object->kind == Replicated::Kind::kParameters) RETURN_IF_ERROR(Level(*object, objects));
  }
  for (Member& member : members_) member.is_lost = false;
  needs_repair_ = false;
  for (const auto& object : objects) {
    if (object->kind == Replicated::Kind::kGradients) RETURN_IF_ERROR(Clear(*object));
  }
  return absl::OkStatus();
}

}  // namespace gradwire::client

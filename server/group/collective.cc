#include "server/group/collective.h"

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "server/fingerprint.h"
#include "server/version.h"

namespace gradwire::server {
namespace {

constexpr size_t kMaxCollectiveIdBytes = 256;
constexpr size_t kMaxTermBytes = 300;

std::string DigestOfTerms(const std::vector<std::string>& terms) {
  Fingerprinter fingerprinter;
  fingerprinter.AddBytes(absl::StrJoin(terms, "\n"));
  const Fingerprint digest = fingerprinter.Finish();
  return {reinterpret_cast<const char*>(&digest), sizeof digest};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Collective>> Collective::Begin(const v1::Collective& request,
                                                              absl::string_view handle,
                                                              const SharedObject& object,
                                                              CallContext& context) {
  Group* const group = context.backend().group;
  if (group == nullptr) {
    return Failure(Reason::kNoGroup, "the server is in no group: start it with --peers and --rank");
  }
  if (request.id().size() > kMaxCollectiveIdBytes) {
    return InvalidRequest("a collective's id has at most ", kMaxCollectiveIdBytes, " bytes");
  }
  absl::Duration timeout = absl::Seconds(group->options.timeout_seconds);
  if (request.has_timeout()) {
    const absl::Duration asked =
        absl::Seconds(request.timeout().seconds()) + absl::Nanoseconds(request.timeout().nanos());
    if (asked <= absl::ZeroDuration())
      return InvalidRequest("a collective's timeout must be above 0");
    timeout = std::min(timeout, asked);
  }
  // Early enough for the client to hear why. Only rank 0 knows who is missing, so it ends first.
  timeout = std::min(timeout, 0.95 * (context.caller().deadline() - absl::Now()));
  if (group->options.rank == 0) timeout *= 0.95;

  std::string id = request.id().empty() ? context.backend().handles.NameOf(handle) : request.id();
  std::unique_ptr<Collective> collective(new Collective(*group, std::move(id), timeout, context));
  if (!collective->meeting_.has_topic()) {
    return Failure(Reason::kCollectiveMismatch, "another collective with the id ",
                   Quote(collective->id_),
                   " is under way on this server: give each one an id of its own");
  }
  // Two that waited for one object could get it in different orders on different ranks.
  if (std::string claim = absl::StrFormat("object %p", &object); group->board.Claim(claim)) {
    collective->object_claim_ = std::move(claim);
    return collective;
  }
  return Failure(Reason::kCollectiveMismatch,
                 "another collective on the same object is under way on this server");
}

Collective::Collective(Group& group, std::string id, absl::Duration timeout, CallContext& context)
    : group_(group),
      context_(context),
      id_(std::move(id)),
      timeout_(timeout),
      deadline_(absl::Now() + timeout),
      job_(context.backend().account, [this] { return CheckWanted(); }),
      meeting_(group, absl::StrCat(context.backend().tenant, " ", id_)) {}

Collective::~Collective() {
  group_.board.Unclaim(object_claim_);
  if (turn_) group_.turns.Leave(turn_->Lap());
  context_.stats().queue_seconds += cost_.meeting_seconds;
  context_.stats().compute_seconds += cost_.moving_seconds;
  context_.caller().NoteCollective(cost_);
}

absl::Status Collective::CheckWanted() const {
  // One that has its turn is let finish by a server that is stopping.
  GW_RETURN_IF_ERROR(turn_ ? context_.caller().CheckPresent() : context_.CheckWanted());
  if (absl::Now() < deadline_) return absl::OkStatus();
  const int awaited = meeting_.awaited();
  return Failure(
      Reason::kPeerFailed,
      absl::StrFormat("the collective %s ran out of time after %.3g s", Quote(id_),
                      absl::ToDoubleSeconds(timeout_)),
      awaited < 0 ? ""
                  : absl::StrCat(", waiting for ", group_.options.NameOf(awaited),
                                 ". Each rank needs a call from the same tenant with the same id"));
}

absl::Status Collective::TakeTurn() {
  if (turn_) return absl::OkStatus();
  GW_RETURN_IF_ERROR(group_.turns.Enter());
  turn_.emplace();
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> Collective::Exchange(std::string text) {
  Stopwatch stopwatch;
  auto texts = meeting_.Exchange(std::move(text), [&] { return TakeTurn(); });
  absl::Status status = texts.ok() ? TakeTurn() : texts.status();
  cost_.meeting_seconds += stopwatch.Lap();
  if (status.ok()) return texts;
  const bool blames_peer = ReasonOf(status) == Reason::kPeerFailed;
  meeting_.Announce(
      absl::StrCat(blames_peer ? "" : "rank 0 left the collective: ", status.message()));
  return status;
}

absl::StatusOr<std::vector<peer::Offer>> Collective::Agree(std::vector<std::string> terms,
                                                           const Schema& schema,
                                                           peer::Offer offer) {
  terms.push_back(absl::StrCat(
      "release ", kVersion, context_.backend().device_name == "cpu" ? " on a CPU" : " on a GPU"));
  for (const auto& [name, type] : schema.entries()) {
    terms.push_back(absl::StrCat("'", absl::Utf8SafeCHexEscape(name), "' of ", type.ToString()));
  }
  offer.set_digest(DigestOfTerms(terms));
  GW_ASSIGN_OR_RETURN(const std::vector<std::string> texts, Exchange(offer.SerializeAsString()));
  std::vector<peer::Offer> offers(texts.size());
  for (int i = 0; i < size(); ++i) {
    if (!offers[i].ParseFromString(texts[i]) || offers[i].digest() != offer.digest())
      return NameMismatch(terms);
  }
  return offers;
}

absl::Status Collective::NameMismatch(const std::vector<std::string>& terms) {
  GW_ASSIGN_OR_RETURN(const std::vector<std::string> texts, Exchange(absl::StrJoin(terms, "\n")));
  const int other =
      static_cast<int>(std::mismatch(texts.begin() + 1, texts.end(), texts.begin()).second -
                       texts.begin()) +
      1;
  const std::vector<absl::string_view> first = absl::StrSplit(texts[0], '\n');
  const std::vector<absl::string_view> second = absl::StrSplit(texts.at(other), '\n');
  const auto [expected, found] =
      std::mismatch(first.begin(), first.end(), second.begin(), second.end());
  return Failure(Reason::kCollectiveMismatch, "the ranks disagree: rank ", other, " has ",
                 found == second.end() ? "nothing" : Shorten(*found, kMaxTermBytes),
                 " where rank 0 has ",
                 expected == first.end() ? "nothing" : Shorten(*expected, kMaxTermBytes));
}

absl::Status Collective::Connect() {
  GW_ASSIGN_OR_RETURN(const std::vector<std::string> names, Exchange(group_.communicator_name));
  if (!names[0].empty() && std::count(names.begin(), names.end(), names[0]) == size())
    return absl::OkStatus();
  group_.communicator = nullptr;
  const auto exchange = [&](std::string text) { return Exchange(std::move(text)); };
  GW_ASSIGN_OR_RETURN(group_.communicator, context_.engine().device().Join(
                                               {.rank = rank(),
                                                .size = size(),
                                                .host = group_.options.peers[rank()].BareHost(),
                                                .exchange = exchange,
                                                .deadline = deadline_}));
  group_.communicator_name = meeting_.name();
  cost_.connected = true;
  return absl::OkStatus();
}

absl::Status Collective::Move(
    int64_t size_bytes, absl::FunctionRef<absl::Status(Communicator&, absl::Time deadline)> move) {
  absl::Status status = Connect();
  if (status.ok()) {
    Stopwatch stopwatch;
    status = move(*group_.communicator, deadline_);
    cost_.moving_seconds = stopwatch.Lap();
  }
  // An aborted NCCL kernel lets its peers run on without its data, and they may see no error. So
  // on GPUs a result counts only once every rank has said that it finished.
  const bool is_on_gpu = context_.backend().device_name != "cpu";
  if (status.ok() && is_on_gpu) status = Exchange("").status();
  if (!status.ok()) {
    // The others may have begun. This ends their wait, and no later collective gets these bytes.
    group_.communicator = nullptr;
    group_.communicator_name.clear();
    return WithReason(WithReason(status, Reason::kPeerFailed), Reason::kNoGroup);
  }
  // What has come is kept, though the time has run out or the client has gone.
  JobScope::NeverStop();
  cost_.size_bytes = size_bytes;
  ++context_.stats().launches;
  if (is_on_gpu) ++context_.stats().host_waits;
  return absl::OkStatus();
}

}  // namespace gradwire::server

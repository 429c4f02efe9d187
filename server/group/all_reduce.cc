#include <numeric>
#include <utility>

#include "absl/algorithm/container.h"
#include "core/base/status.h"
#include "core/engine/buckets.h"
#include "core/engine/errors.h"
#include "server/group/collective.h"
#include "server/handlers.h"
#include "server/messages.h"

namespace gradwire::server {
namespace {

using Offers = absl::Span<const peer::Offer>;

peer::Share ShareOf(const Contributions& contributions) {
  peer::Share share;
  if (contributions.weight) share.set_weight(*contributions.weight);
  share.set_count(contributions.count);
  share.set_oldest_version(contributions.oldest_version);
  share.set_newest_version(contributions.newest_version);
  return share;
}

Contributions ContributionsOf(const peer::Share& share) {
  return {share.has_weight() ? std::optional(share.weight()) : std::nullopt, share.count(),
          share.oldest_version(), share.newest_version()};
}

peer::Offer OfferOf(GradientSet& gradients, absl::Span<const ExportedTensor> entries,
                    const std::string& id) {
  peer::Offer offer;
  const auto state = gradients.Snapshot();
  if (const ParametersRef alive = gradients.parameters())
    offer.set_version(alive->Snapshot()->version);
  *offer.mutable_share() = ShareOf(state->contributions);
  for (int i = 0; i < Count(entries); ++i) {
    const Entry& entry = entries[i].entry;
    if (!entry.is_present()) offer.add_absent(i);
    if (!entry.is_sparse()) continue;
    peer::SparseEntry& sparse = *offer.add_sparse();
    sparse.set_position(i);
    sparse.mutable_rows()->Add(entry.rows->numbers.begin(), entry.rows->numbers.end());
  }
  if (const GroupSum& last = gradients.last_group_sum();
      last.state.lock() == state && last.collective == id) {
    offer.set_summed_in(last.meeting);
    for (const Contributions& share : last.shares) *offer.add_summed_shares() = ShareOf(share);
  }
  return offer;
}

absl::Status CheckVersions(Offers offers) {
  int first = -1;
  for (int rank = 0; rank < Count(offers); ++rank) {
    if (!offers[rank].has_version()) continue;
    if (first < 0) first = rank;
    if (offers[rank].version() == offers[first].version()) continue;
    return Failure(Reason::kRanksDiverged, "the parameters are at version ",
                   offers[first].version(), " on rank ", first, " and at ", offers[rank].version(),
                   " on rank ", rank,
                   ": broadcast them, clear the sets, and compute the gradients again");
  }
  return absl::OkStatus();
}

// A rank that finished an earlier attempt holds the sum. Each other one must hold that sum too, or
// what it gave to it, or nothing, as after a restart.
absl::Status CheckIsRepeat(Offers offers, int finished_rank) {
  const peer::Offer& finished = offers[finished_rank];
  for (int rank = 0; rank < Count(offers); ++rank) {
    const peer::Offer& offer = offers[rank];
    const bool belongs =
        offer.summed_in().empty()
            ? offer.share().count() == 0 || ContributionsOf(offer.share()) ==
                                                ContributionsOf(finished.summed_shares().at(rank))
            : offer.summed_in() == finished.summed_in();
    if (belongs) continue;
    return Failure(Reason::kCollectiveMismatch, "rank ", finished_rank,
                   " holds this collective's sum already, and rank ", rank,
                   " has other gradients than went into it: clear one of them");
  }
  return absl::OkStatus();
}

std::vector<Coverage> CoverageOf(Offers offers, int entry_count) {
  std::vector<Coverage> coverage(entry_count);
  std::vector<int> dense_ranks(entry_count, Count(offers));
  for (const peer::Offer& offer : offers) {
    for (const int position : offer.absent()) --dense_ranks.at(position);
    for (const peer::SparseEntry& sparse : offer.sparse()) {
      --dense_ranks.at(sparse.position());
      std::optional<std::vector<int64_t>>& rows = coverage[sparse.position()].rows;
      MergeRowNumbers({.numbers = {sparse.rows().begin(), sparse.rows().end()}, .is_merged = true},
                      rows ? *rows : rows.emplace());
    }
  }
  for (int i = 0; i < entry_count; ++i) coverage[i].is_dense = dense_ranks[i] > 0;
  return coverage;
}

// Of `entries` over the ranks that made `givers`. On the others they must be absent.
absl::StatusOr<GradientState> SumOver(Offers givers, absl::Span<const ExportedTensor> entries,
                                      bool narrows, Collective& collective, CallContext& context) {
  GW_ASSIGN_OR_RETURN(Buckets packed,
                      Buckets::Pack(context.engine(), entries, CoverageOf(givers, Count(entries)),
                                    narrows, context.stats()));
  std::vector<Bucket> filled;
  int64_t size_bytes = 0;
  for (const Bucket& bucket : packed.buckets()) {
    if (bucket.buffer->size_bytes() > 0) filled.push_back(bucket);
    size_bytes += bucket.buffer->size_bytes();
  }
  GW_RETURN_IF_ERROR(
      collective.Move(size_bytes, [&](Communicator& communicator, absl::Time deadline) {
        return communicator.AllReduce(filled, deadline);
      }));
  GradientState sum;
  GW_ASSIGN_OR_RETURN(sum.entries, std::move(packed).Unpack(context.engine(), context.stats()));
  for (const peer::Offer& offer : givers) sum.contributions += ContributionsOf(offer.share());
  return sum;
}

}  // namespace

absl::Status Handle(const v1::AllReduceRequest& request, v1::AllReduceResponse& reply,
                    CallContext& context) {
  GW_ASSIGN_OR_RETURN(const auto gradients, context.Find<GradientsRef>(request.gradients()));
  GW_ASSIGN_OR_RETURN(
      const auto collective,
      Collective::Begin(request.collective(), request.gradients(), *gradients, context));
  context.transaction().Lock({gradients});
  std::vector<int> positions(gradients->schema()->size());
  std::iota(positions.begin(), positions.end(), 0);
  GW_ASSIGN_OR_RETURN(std::vector<ExportedTensor> entries,
                      Export(context.engine(), SetSnapshot::Of(gradients), positions,
                             SparseForm::kRows, context.stats()));
  GW_ASSIGN_OR_RETURN(
      const std::vector<peer::Offer> offers,
      collective->Agree({request.bfloat16() ? "an all-reduce in bfloat16" : "an all-reduce"},
                        *gradients->schema(), OfferOf(*gradients, entries, collective->id())));
  GW_RETURN_IF_ERROR(CheckVersions(offers));

  GroupSum record = {.collective = collective->id(), .meeting = collective->meeting_name()};
  Offers givers = offers;
  const auto finished =
      absl::c_find_if(offers, [](const peer::Offer& it) { return !it.summed_in().empty(); });
  if (finished == offers.end()) {
    for (const peer::Offer& offer : offers) record.shares.push_back(ContributionsOf(offer.share()));
  } else {
    const int finished_rank = static_cast<int>(finished - offers.begin());
    GW_RETURN_IF_ERROR(CheckIsRepeat(offers, finished_rank));
    record.meeting = finished->summed_in();
    for (const peer::Share& share : finished->summed_shares())
      record.shares.push_back(ContributionsOf(share));
    givers = {&*finished, 1};
    if (finished_rank != collective->rank()) {
      for (ExportedTensor& each : entries) each.entry = {};
    }
  }
  GW_ASSIGN_OR_RETURN(GradientState sum,
                      SumOver(givers, entries, request.bfloat16(), *collective, context));
  Encode(sum.contributions, *reply.mutable_contributions());
  record.state = context.transaction().Stage(*gradients, std::move(sum));
  gradients->last_group_sum() = std::move(record);
  return absl::OkStatus();
}

}  // namespace gradwire::server

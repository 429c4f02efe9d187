#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/engine/gradient_set.h"
#include "core/engine/optimizer.h"
#include "server/fingerprint.h"
#include "server/group/collective.h"
#include "server/handlers.h"

namespace gradwire::server {
namespace {

void AddRuleTerms(const RuleDefinition& rule, std::vector<std::string>& terms) {
  const auto add_settings = [&](const Settings& settings) {
    for (const auto& [name, value] : settings)
      terms.push_back(absl::StrFormat("%s = %.15g", Quote(name), value));
  };
  terms.push_back(absl::StrCat("the rule '", absl::Utf8SafeCHexEscape(rule.name + rule.text), "'"));
  for (const std::string& name : rule.state) terms.push_back("the state " + Quote(name));
  add_settings(rule.settings);
  for (const auto& [names, settings] : rule.groups) {
    terms.push_back("a group of " + absl::Utf8SafeCHexEscape(absl::StrJoin(names, ", ")));
    add_settings(settings);
  }
}

// All that a broadcast carries. Without an optimizer, `histories` is empty.
struct Replica {
  ParameterState parameters;
  OptimizerState histories;

  peer::Holdings Describe() const {
    peer::Holdings holdings;
    for (const bool trainable : parameters.trainable) holdings.add_trainable(trainable);
    for (int i = 0; i < Count(histories); ++i) {
      holdings.add_step_counts(histories[i].step_count);
      for (const BufferRef& state : histories[i].state) holdings.add_has_state(state != nullptr);
      holdings.add_has_state(histories[i].HasMasterOf(parameters.buffers[i]));
    }
    return holdings;
  }

  // Takes on the root's holdings. Returns where the buffers that travel belong, with their sizes.
  std::vector<std::pair<BufferRef*, int64_t>> Adopt(const peer::Holdings& holdings,
                                                    const Schema& schema,
                                                    const std::vector<bool>& stays) {
    std::vector<std::pair<BufferRef*, int64_t>> places;
    for (int i = 0; i < schema.size(); ++i) {
      parameters.trainable[i] = holdings.trainable().at(i);
      if (!stays[i]) places.emplace_back(&parameters.buffers[i], schema[i].type.size_bytes());
    }
    int next = 0;
    for (int i = 0; i < Count(histories); ++i) {
      histories[i].step_count = holdings.step_counts().at(i);
      const auto add = [&](BufferRef& buffer) {
        if (holdings.has_state().at(next++)) {
          places.emplace_back(&buffer, GradientType(schema[i].type).size_bytes());
        } else {
          buffer = nullptr;
        }
      };
      absl::c_for_each(histories[i].state, add);
      add(histories[i].master);
    }
    return places;
  }
};

// An optimizer's master of a 16-bit parameter counts until that one's buffer is replaced, which
// must happen on all ranks or on none. So these travel only where they differ, and then the root
// too gets a new buffer.
absl::Status AddNarrowDigests(const ParameterState& parameters, const Schema& schema,
                              CallContext& context, peer::Offer& offer) {
  for (int i = 0; i < schema.size(); ++i) {
    if (!NeedsMaster(schema[i].type)) continue;
    const auto bytes = context.engine().device().Download({parameters.buffers[i]}, context.stats());
    if (!bytes.ok()) return DeviceFailure(bytes.status());
    Fingerprinter fingerprinter;
    fingerprinter.AddBytes(bytes->front());
    (*offer.mutable_narrow_digests())[i] = absl::StrJoin(fingerprinter.Finish(), " ");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<BufferRef>> CopyOf(const BufferRef& buffer, CallContext& context) {
  Device& device = context.engine().device();
  GW_ASSIGN_OR_RETURN(const auto bytes, device.Download({buffer}, context.stats()));
  return device.Upload({bytes.front()}, context.stats());
}

// Returns which parameters stay where they are.
absl::StatusOr<std::vector<bool>> RenewNarrow(ParameterState& parameters,
                                              absl::Span<const peer::Offer> offers, bool sends,
                                              CallContext& context) {
  std::vector<bool> stays(parameters.buffers.size());
  for (const auto& narrow : offers[0].narrow_digests()) {
    stays[narrow.first] = absl::c_all_of(offers, [&](const peer::Offer& offer) {
      return offer.narrow_digests().at(narrow.first) == narrow.second;
    });
    if (stays[narrow.first] || !sends) continue;
    const auto copy = CopyOf(parameters.buffers[narrow.first], context);
    if (!copy.ok()) return DeviceFailure(copy.status());
    parameters.buffers[narrow.first] = copy->front();
  }
  return stays;
}

// The ranks but the root receive into new buffers.
absl::Status Replicate(Replica& replica, const Schema& schema, absl::Span<const peer::Offer> offers,
                       int root, Collective& collective, CallContext& context) {
  const bool sends = collective.rank() == root;
  GW_ASSIGN_OR_RETURN(const auto texts,
                      collective.Exchange(sends ? replica.Describe().SerializeAsString() : ""));
  peer::Holdings holdings;
  if (!holdings.ParseFromString(texts[root]))
    return Failure(Reason::kPeerFailed, "the root's description cannot be read");

  GW_ASSIGN_OR_RETURN(const auto stays, RenewNarrow(replica.parameters, offers, sends, context));
  std::vector<BufferRef> buffers;
  int64_t total_bytes = 0;
  for (const auto& [buffer, size_bytes] : replica.Adopt(holdings, schema, stays)) {
    if (!sends) {
      const auto fresh = context.engine().device().Allocate({size_bytes}, context.stats());
      if (!fresh.ok()) return DeviceFailure(fresh.status());
      *buffer = fresh->front();
    }
    if (size_bytes > 0) buffers.push_back(*buffer);
    total_bytes += size_bytes;
  }
  for (int i = 0; i < Count(replica.histories); ++i)
    replica.histories[i].rounded = replica.parameters.buffers[i];
  return collective.Move(total_bytes, [&](Communicator& communicator, absl::Time deadline) {
    return communicator.Broadcast(buffers, root, deadline);
  });
}

}  // namespace

absl::Status Handle(const v1::BroadcastRequest& request, v1::BroadcastResponse& reply,
                    CallContext& context) {
  OptimizerRef optimizer;
  ParametersRef parameters;
  if (request.has_optimizer()) {
    GW_ASSIGN_OR_RETURN(optimizer, context.Find<OptimizerRef>(request.optimizer()));
    parameters = optimizer->parameters();
  } else {
    GW_ASSIGN_OR_RETURN(parameters, context.Find<ParametersRef>(request.parameters()));
  }
  GW_ASSIGN_OR_RETURN(const auto collective,
                      Collective::Begin(request.collective(),
                                        optimizer ? request.optimizer() : request.parameters(),
                                        *parameters, context));
  if (request.root() < 0 || request.root() >= collective->size()) {
    return InvalidRequest("the root is ", request.root(), ", but the ranks are 0 to ",
                          collective->size() - 1);
  }

  std::vector<std::string> terms = {
      absl::StrCat("a broadcast of ", optimizer ? "an optimizer" : "parameters", " from ",
                   request.has_root() ? absl::StrCat("rank ", request.root()) : "the newest rank")};
  Transaction& transaction = context.transaction();
  Replica replica;
  if (optimizer) {
    transaction.Lock({optimizer, parameters});
    replica.histories = *optimizer->Snapshot();
    AddRuleTerms(optimizer->rule().definition(), terms);
  } else {
    transaction.Lock({parameters});
  }
  replica.parameters = *parameters->Snapshot();
  peer::Offer offer;
  offer.set_version(replica.parameters.version);
  for (const ParameterHistory& history : replica.histories)
    offer.set_steps(offer.steps() + history.step_count);
  GW_RETURN_IF_ERROR(AddNarrowDigests(replica.parameters, *parameters->schema(), context, offer));
  GW_ASSIGN_OR_RETURN(const auto offers,
                      collective->Agree(std::move(terms), *parameters->schema(), offer));
  // Once the parameters alone have been broadcast, only the steps tell whose optimizer is newest.
  const auto newest = absl::c_max_element(offers, [](const peer::Offer& a, const peer::Offer& b) {
    return std::pair(a.version(), a.steps()) < std::pair(b.version(), b.steps());
  });
  const int root = request.has_root() ? request.root() : static_cast<int>(newest - offers.begin());

  GW_RETURN_IF_ERROR(Replicate(replica, *parameters->schema(), offers, root, *collective, context));
  reply.set_root(root);
  reply.set_version(replica.parameters.version = offers[root].version());
  transaction.Stage(*parameters, std::move(replica.parameters));
  if (optimizer) transaction.Stage(*optimizer, std::move(replica.histories));
  return absl::OkStatus();
}

}  // namespace gradwire::server

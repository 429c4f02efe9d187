#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/engine/gradient_set.h"
#include "core/engine/optimizer.h"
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
                                                    const Schema& schema) {
    std::vector<std::pair<BufferRef*, int64_t>> places;
    for (int i = 0; i < schema.size(); ++i) {
      parameters.trainable[i] = holdings.trainable().at(i);
      places.emplace_back(&parameters.buffers[i], schema[i].type.size_bytes());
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

// The ranks but the root receive into new buffers.
absl::Status Replicate(Replica& replica, const Schema& schema, int root, Collective& collective,
                       CallContext& context) {
  const bool sends = collective.rank() == root;
  GW_ASSIGN_OR_RETURN(const auto texts,
                      collective.Exchange(sends ? replica.Describe().SerializeAsString() : ""));
  peer::Holdings holdings;
  if (!holdings.ParseFromString(texts[root]))
    return Failure(Reason::kPeerFailed, "the root's description cannot be read");

  std::vector<BufferRef> buffers;
  int64_t total_bytes = 0;
  for (const auto& [buffer, size_bytes] : replica.Adopt(holdings, schema)) {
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
  GW_ASSIGN_OR_RETURN(
      const auto collective,
      Collective::Begin(request.collective(),
                        optimizer ? request.optimizer() : request.parameters(), context));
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
  GW_ASSIGN_OR_RETURN(const auto offers,
                      collective->Agree(std::move(terms), *parameters->schema(), offer));
  const auto newest = absl::c_max_element(
      offers, [](const peer::Offer& a, const peer::Offer& b) { return a.version() < b.version(); });
  const int root = request.has_root() ? request.root() : static_cast<int>(newest - offers.begin());

  GW_RETURN_IF_ERROR(Replicate(replica, *parameters->schema(), root, *collective, context));
  reply.set_root(root);
  reply.set_version(replica.parameters.version = offers[root].version());
  if (collective->rank() == root) return absl::OkStatus();
  transaction.Stage(*parameters, std::move(replica.parameters));
  if (optimizer) transaction.Stage(*optimizer, std::move(replica.histories));
  return absl::OkStatus();
}

}  // namespace gradwire::server

#include <algorithm>
#include <numeric>

#include "absl/strings/escaping.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/language/limits.h"
#include "server/group/group.h"
#include "server/handlers.h"
#include "server/messages.h"
#include "server/version.h"

namespace gradwire::server {
namespace {

void Describe(const ParametersRef& parameters, v1::DescribeResponse& reply) {
  Encode(*parameters->schema(), *parameters->Snapshot(), *reply.mutable_parameters());
}

void Describe(const GraphRef& graph, v1::DescribeResponse& reply) {
  Encode(*graph, *reply.mutable_graph());
}

void Describe(const GradientsRef& gradients, v1::DescribeResponse& reply) {
  v1::GradientsInfo& info = *reply.mutable_gradients();
  const Schema& schema = *gradients->schema();
  const auto state = gradients->Snapshot();
  for (int i = 0; i < schema.size(); ++i) {
    v1::GradientInfo& entry = *info.add_entries();
    entry.set_name(schema[i].name);
    entry.set_present(state->entries[i].is_present());
    if (state->entries[i].is_sparse()) entry.set_row_count(state->entries[i].DistinctRowCount());
  }
  Encode(state->contributions, *info.mutable_contributions());
  if (const auto limit = gradients->max_staleness()) info.set_max_staleness(*limit);
}

void Describe(const OptimizerRef& optimizer, v1::DescribeResponse& reply) {
  v1::OptimizerInfo& info = *reply.mutable_optimizer();
  Encode(optimizer->rule().definition(), *info.mutable_rule());
  const auto histories = optimizer->Snapshot();
  for (const ParameterHistory& history : *histories) info.add_step_counts(history.step_count);
}

void Describe(const TapeRef& tape, v1::DescribeResponse& reply) {
  v1::TapeInfo& info = *reply.mutable_tape();
  info.mutable_variables()->Add(tape->variables.begin(), tape->variables.end());
  for (const BufferRef& residual : tape->residuals) {
    info.set_size_bytes(info.size_bytes() + residual->size_bytes());
  }
}

void DescribeObject(const Object& object, v1::DescribeResponse& reply) {
  std::visit(
      [&]<typename Kind>(const Kind& found) {
        if constexpr (!std::is_same_v<Kind, Lease>) Describe(found, reply);
      },
      object);
}

void DescribeDevice(const Backend& backend, v1::DeviceInfo& info) {
  const MemoryUsage memory = backend.engine->device().memory_usage();
  info.set_name(backend.device_name);
  info.set_description(backend.engine->device().description());
  info.set_reason(backend.device_reason);
  info.set_memory_used_bytes(memory.used_bytes);
  info.set_memory_reserved_bytes(memory.reserved_bytes);
  info.set_memory_limit_bytes(memory.limit_bytes);
}

void DescribeLimits(const Backend& backend, v1::Limits& limits) {
  const HandleOptions& handles = backend.handles.options();
  limits.set_max_tenant_memory_bytes(backend.account->limit_bytes);
  limits.set_max_calls(backend.max_calls);
  limits.set_max_text_bytes(language::kMaxTextBytes);
  limits.set_max_nesting(language::kMaxNesting);
  limits.set_max_unrolled_nodes(language::kMaxTraceNodes);
  limits.set_max_message_bytes(kMaxMessageBytes);
  limits.set_max_rank(kMaxRank);
  limits.set_max_elements(kMaxElements);
  limits.set_max_name_bytes(kMaxNameBytes);
  limits.set_max_graph_nodes(Graph::kMaxNodes);
  limits.set_max_handles(handles.max_handles);
  limits.set_max_tenant_host_bytes(handles.max_host_bytes);
  Encode(handles.max_lease_ttl, *limits.mutable_max_lease_ttl());
  Encode(handles.idle_timeout, *limits.mutable_idle_timeout());
}

}  // namespace

absl::Status Handle(const v1::GetServerInfoRequest& /*request*/, v1::GetServerInfoResponse& reply,
                    CallContext& context) {
  const Backend& backend = context.backend();
  reply.set_version(kVersion);
  DescribeDevice(backend, *reply.mutable_device());
  DescribeLimits(backend, *reply.mutable_limits());
  if (backend.group != nullptr) {
    reply.mutable_group()->set_rank(backend.group->options.rank);
    reply.mutable_group()->set_size(backend.group->options.size());
  }
  reply.set_tenant(backend.tenant);
  reply.set_tenant_memory_used_bytes(backend.account->used_bytes);
  for (std::string& name : FunctionNames()) reply.add_functions(std::move(name));
  const HandleCounts counts = backend.handles.counts();
  reply.set_lease_count(counts[kLeaseKind]);
  reply.set_handle_count(std::reduce(counts.begin(), counts.end()) - counts[kLeaseKind]);
  return absl::OkStatus();
}

absl::Status Handle(const v1::DescribeRequest& request, v1::DescribeResponse& reply,
                    CallContext& context) {
  GW_RETURN_IF_ERROR(HandleTable::CheckIsNotLease(request.handle()));
  GW_ASSIGN_OR_RETURN(const Object object, context.FindAny(request.handle()));
  DescribeObject(object, reply);
  reply.set_name(context.backend().handles.NameOf(request.handle()));
  return absl::OkStatus();
}

absl::Status Handle(const v1::OpenRequest& request, v1::OpenResponse& reply, CallContext& context) {
  if (request.name().empty()) return InvalidRequest("a name is required, but the field is empty");
  const auto found = context.backend().handles.FindNamed(request.name());
  if (!found) {
    GW_RETURN_IF_ERROR(context.backend().handles.CheckNotDamaged(request.name()));
    return Failure(Reason::kNameNotFound, "no object is named ", Quote(request.name()));
  }
  reply.set_handle(found->handle);
  DescribeObject(found->object, *reply.mutable_description());
  reply.mutable_description()->set_name(request.name());
  return absl::OkStatus();
}

// A page's token is its last name, so names that come and go disturb no others.
absl::Status Handle(const v1::ListNamesRequest& request, v1::ListNamesResponse& reply,
                    CallContext& context) {
  constexpr int kDefaultPageSize = 100;
  constexpr int kMaxPageSize = 1000;
  if (request.page_size() < 0) return InvalidRequest("page_size is negative");
  std::string after;
  if (!absl::WebSafeBase64Unescape(request.page_token(), &after)) {
    return InvalidRequest("the page_token is not one that ListNames gave");
  }
  const int size =
      request.page_size() == 0 ? kDefaultPageSize : std::min(request.page_size(), kMaxPageSize);
  std::vector<NameAndHandle> names = context.backend().handles.ListNames(after, size + 1);
  if (std::ssize(names) > size) {
    names.pop_back();
    reply.set_next_page_token(absl::WebSafeBase64Escape(names.back().name));
  }
  for (const auto& [name, handle] : names) {
    v1::NamedObject& object = *reply.add_objects();
    object.set_name(name);
    object.set_handle(handle);
    object.set_kind(std::string(HandleTable::KindNameOf(handle)));
  }
  return absl::OkStatus();
}

}  // namespace gradwire::server

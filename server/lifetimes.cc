#include "server/lifetimes.h"

#include <algorithm>
#include <string>

#include "core/base/status.h"
#include "core/engine/errors.h"

namespace gradwire::server {
namespace {

constexpr size_t kMaxObjectNameBytes = 256;

// Each says how the object that has a name differs from the one wanted, apart from values and
// state. Empty means that it doesn't.

std::string Difference(const Lease& /*found*/, const Lease& /*wanted*/) { return "is a lease"; }

std::string Difference(const TapeRef& /*found*/, const TapeRef& /*wanted*/) { return "is a tape"; }

std::string Difference(const ParametersRef& found, const ParametersRef& wanted) {
  const Schema& has = *found->schema();
  const Schema& needs = *wanted->schema();
  for (int i = 0; i < std::min(has.size(), needs.size()); ++i) {
    if (has[i].name == needs[i].name && has[i].type == needs[i].type) continue;
    return absl::StrCat("has ", Quote(has[i].name), " of ", has[i].type.ToString(),
                        " where this call has ", Quote(needs[i].name), " of ",
                        needs[i].type.ToString());
  }
  if (has.size() == needs.size()) return "";
  return absl::StrCat("has ", has.size(), " tensors where this call has ", needs.size());
}

std::string Difference(const GraphRef& found, const GraphRef& wanted) {
  if (!found->program->model().outputs.empty()) return "is an imported model";
  return found->text == wanted->text ? "" : "has another text";
}

std::string Difference(const GradientsRef& found, const GradientsRef& wanted) {
  if (found->schema() != wanted->schema()) return "belongs to other parameters";
  return found->max_staleness() == wanted->max_staleness() ? "" : "has another max_staleness";
}

std::string Difference(const OptimizerRef& found, const OptimizerRef& wanted) {
  if (found->parameters() != wanted->parameters()) return "belongs to other parameters";
  const bool same_rule = found->rule().definition() == wanted->rule().definition();
  return same_rule ? "" : "has another rule or other settings";
}

absl::Status CheckCanOpen(absl::string_view name, const Object& found, const Object& wanted) {
  const std::string difference = std::visit(
      [&]<typename Kind>(const Kind& object) {
        if (const Kind* same_kind = std::get_if<Kind>(&found))
          return Difference(*same_kind, object);
        return absl::StrCat("is of the kind ", kKindNames[found.index()]);
      },
      wanted);
  if (difference.empty()) return absl::OkStatus();
  return Failure(Reason::kNameTaken, "the object named ", Quote(name), " ", difference);
}

// Of the parameters that the object depends on. Null if there are none.
const Schema* DependencyOf(const Object& object) {
  if (const auto* gradients = std::get_if<GradientsRef>(&object)) {
    return (*gradients)->schema().get();
  }
  if (const auto* optimizer = std::get_if<OptimizerRef>(&object)) {
    return (*optimizer)->parameters()->schema().get();
  }
  return nullptr;
}

}  // namespace

absl::Status UseLifetime(const v1::Lifetime& lifetime, bool can_open, CallContext& context) {
  if (lifetime.open_existing() && !(lifetime.has_name() && can_open)) {
    return InvalidRequest(
        "lifetime.open_existing needs a name, and works only in CreateParameters, Upload, "
        "CreateGraph, CreateAccumulator and CreateOptimizer");
  }
  if (lifetime.has_lease()) return context.UseLease(lifetime.lease());
  if (!lifetime.has_name()) return absl::OkStatus();

  const std::string& name = lifetime.name();
  if (name.empty() || name.size() > kMaxObjectNameBytes) {
    return InvalidRequest("lifetime.name must have from 1 to ", kMaxObjectNameBytes,
                          " bytes, but has ", name.size());
  }
  context.UseName(name);
  if (!context.opened() && lifetime.open_existing()) {
    // Otherwise a worker that meant to resume would silently start afresh.
    return context.backend().handles.CheckNotDamaged(name);
  }
  if (!context.opened() || lifetime.open_existing()) return absl::OkStatus();
  return Failure(Reason::kNameTaken, "the name ", Quote(name),
                 " is taken: open that object, release it, or choose another name");
}

absl::Status CheckNamedObject(const CallContext& context) {
  const absl::string_view name = context.name();
  if (name.empty()) return absl::OkStatus();
  if (context.kept().size() != 1) {
    return InvalidRequest("a call with the name ", Quote(name),
                          " must create just one object, but this one creates ",
                          context.kept().size());
  }
  const Object& object = context.kept().front().object;
  if (std::holds_alternative<TapeRef>(object)) return InvalidRequest("a tape cannot have a name");
  if (context.opened()) return CheckCanOpen(name, context.opened()->object, object);

  const Schema* dependency = DependencyOf(object);
  if (dependency == nullptr || context.backend().handles.IsOfNamedParameters(*dependency)) {
    return absl::OkStatus();
  }
  return InvalidRequest("the object cannot have the name ", Quote(name),
                        ", since its parameters have none: a named object may depend only on "
                        "named ones");
}

}  // namespace gradwire::server

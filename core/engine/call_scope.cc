#include "core/engine/call_scope.h"

#include "core/base/status.h"
#include "core/engine/errors.h"

namespace gradwire {
namespace {

absl::Status BindParameters(const Binding& binding, int first_binding, CallScope& names) {
  if (!binding.prefix.empty()) GW_RETURN_IF_ERROR(CheckName(binding.prefix));
  const Schema& schema = *binding.parameters->schema();
  for (int i = 0; i < schema.size(); ++i) {
    const std::string name =
        absl::StrCat(binding.prefix, binding.prefix.empty() ? "" : ".", schema[i].name);
    if (!names.sources.emplace(name, Source{Source::Kind::kParameter, first_binding, i}).second) {
      return InvalidRequest(Quote(name),
                            " is bound twice, by two parameter sets: give one of them a prefix");
    }
    names.scope.tensors[name] = schema[i].type;
  }
  return absl::OkStatus();
}

absl::Status BindInput(const InlineInput& input, int index, CallScope& names) {
  GW_RETURN_IF_ERROR(CheckName(input.name));
  if (const auto earlier = names.sources.find(input.name); earlier != names.sources.end()) {
    if (earlier->second.kind == Source::Kind::kInput) {
      return InvalidRequest(Quote(input.name), " is bound twice, by two inputs");
    }
    if (!input.overrides) {
      return InvalidRequest(Quote(input.name),
                            " is bound twice, by a parameter and by an input: mark the input as "
                            "overriding if it should win");
    }
  }
  names.sources[input.name] = {.kind = Source::Kind::kInput, .index = index};
  names.scope.tensors[input.name] = input.tensor.type;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CallScope> ResolveNames(const BoundCall& bound) {
  const Call& call = bound.call;
  CallScope names = {.scope = {.constants = call.constants}};
  for (int i = 0; i < Count(call.bindings); ++i) {
    GW_RETURN_IF_ERROR(BindParameters(call.bindings[i], bound.sets[i].first_binding, names));
  }
  for (int i = 0; i < Count(call.inputs); ++i) {
    const InlineInput& input = call.inputs[i];
    GW_RETURN_IF_ERROR(BindInput(input, i, names));
    if (DecidesShape(*call.graph, input)) names.scope.contents[input.name] = DecidingBytes(input);
  }
  for (const auto& [name, constant] : call.constants) {
    if (names.sources.contains(name)) {
      return InvalidRequest(Quote(name), " is bound twice, as a tensor and as a constant");
    }
  }
  return names;
}

}  // namespace gradwire

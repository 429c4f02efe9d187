#include "core/engine/model_updates.h"

#include "absl/container/flat_hash_set.h"

namespace gradwire {

std::optional<Call> WithModelUpdates(const Call& call) {
  const auto& variables = call.graph->program->model().training_updates;
  if (variables.empty() || TrainingOf(call.constants) != true || call.tape != nullptr ||
      (call.backward && call.backward->per_example)) {
    return std::nullopt;
  }
  absl::flat_hash_set<absl::string_view> settled;
  for (const InlineInput& input : call.inputs) settled.insert(input.name);
  for (const UpdateRequest& update : call.updates) settled.insert(update.name);

  Call updating = call;
  absl::flat_hash_set<const ParameterSet*> searched;
  for (const auto& [parameters, prefix] : call.bindings) {
    if (!prefix.empty() || !searched.insert(parameters.get()).second) continue;
    for (const Schema::Entry& entry : parameters->schema()->entries()) {
      const auto variable = variables.find(entry.name);
      if (variable == variables.end() || !settled.insert(entry.name).second) continue;
      updating.updates.push_back({parameters, variable->first, variable->second});
    }
  }
  return updating;
}

}  // namespace gradwire

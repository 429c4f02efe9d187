#include "core/engine/backward_pass.h"

#include <utility>

#include "core/autodiff/reverse.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

absl::Status CheckDifferentiable(absl::string_view name, const TensorType& type) {
  if (IsFloat(type.dtype)) return absl::OkStatus();
  return InvalidRequest("cannot differentiate by ", Quote(name), ": it is ", DTypeName(type.dtype),
                        ", and only float tensors have gradients");
}

// Integers beside floats are data, and absent. Integers alone must be what the caller asks about.
absl::Status CheckAnyDifferentiable(absl::Span<const GradientTarget> targets) {
  absl::Status refusal;
  for (const GradientTarget& target : targets) {
    const Schema& schema = *target.parameters->schema();
    for (int position = 0; position < schema.size(); ++position) {
      const auto& entry = schema[position];
      if (IsFloat(entry.type.dtype)) return absl::OkStatus();
      if (refusal.ok()) refusal = CheckDifferentiable(entry.name, entry.type);
    }
  }
  return refusal;
}

absl::StatusOr<Value> Cotangent(const BackwardPass& backward, UnrolledCall& unrolled) {
  const Value output = unrolled.variable(backward.output);
  if (!IsFloat(output.dtype())) {
    return InvalidRequest("cannot differentiate ", Quote(backward.output), ": it is ",
                          DTypeName(output.dtype()), ", not a float tensor");
  }
  const TensorType type = GradientType(output.type());
  if (!backward.cotangent) {
    if (output.element_count() == 1) return Full(unrolled.graph(), type, 1.0);
    return InvalidRequest("the output ", Quote(backward.output), " has shape ",
                          ShapeToString(type.shape),
                          ": reduce it to one element, or give a cotangent of that shape");
  }
  const TensorType& given = backward.cotangent->type;
  if (given.shape != type.shape) {
    return InvalidRequest("the cotangent has shape ", ShapeToString(given.shape),
                          ", but the output ", Quote(backward.output), " has shape ",
                          ShapeToString(type.shape));
  }
  return Cast(unrolled.AddInput(given, {.kind = Source::Kind::kCotangent}), type.dtype);
}

// The positions of the parameters that a target differentiates by.
absl::StatusOr<std::vector<int>> WantedPositions(const BoundCall& bound, int index) {
  const GradientTarget& target = bound.requested_targets()[index];
  GW_ASSIGN_OR_RETURN(std::vector<int> positions,
                      target.parameters->schema()->SelectFloats(target.names));
  const ParameterState& state = *bound.sets[bound.targets[index].binding].state;
  std::erase_if(positions, [&](int position) { return !state.trainable[position]; });
  return positions;
}

absl::StatusOr<TensorId> WantedInput(const CallScope& names, absl::string_view name) {
  const auto source = names.sources.find(name);
  if (source == names.sources.end()) {
    return InvalidRequest("cannot differentiate by ", Quote(name),
                          ": the call binds no tensor of that name");
  }
  GW_RETURN_IF_ERROR(CheckDifferentiable(name, names.scope.tensors.at(name)));
  return IdOf(source->second);
}

absl::Status Sweep(const BackwardPass& backward, UnrolledCall& unrolled, GradientsById& gradients) {
  GW_ASSIGN_OR_RETURN(const Value cotangent, Cotangent(backward, unrolled));
  std::vector<Value> by;
  for (const Trace::Input& input : unrolled.trace().inputs) {
    if (gradients.contains(IdOf(unrolled.SourceOf(input.value)))) by.push_back(input.value);
  }
  const auto found =
      Gradients(unrolled.variable(backward.output), cotangent, by, unrolled.lineage());
  for (int i = 0; i < Count(by); ++i) {
    if (!found[i]) continue;
    std::optional<Value>& total = gradients.at(IdOf(unrolled.SourceOf(by[i])));
    total = total ? *total + *found[i] : *found[i];
  }
  return absl::OkStatus();
}

template <typename Gradients, typename Visit>
void ForEachPresent(Gradients& gradients, const Visit& visit) {
  for (auto& target : gradients.targets) {
    for (auto& entry : target) {
      if (entry) visit(*entry);
    }
  }
  for (auto& entry : gradients.inputs) {
    if (entry) visit(*entry);
  }
}

}  // namespace

std::vector<Value> CallGradients::Present() const {
  std::vector<Value> present;
  ForEachPresent(*this, [&](Value value) { present.push_back(value); });
  return present;
}

void CallGradients::Replace(absl::Span<const Value> present) {
  const Value* next = present.begin();
  ForEachPresent(*this, [&](Value& value) { value = *next++; });
}

absl::StatusOr<CallGradients> Differentiate(const BoundCall& bound, UnrolledCall& unrolled) {
  const BackwardPass& backward = *bound.call.backward;
  if (backward.targets.empty() && backward.inputs.empty()) {
    return InvalidRequest("nothing to differentiate by: give targets or input_gradients");
  }
  if (backward.inputs.empty()) GW_RETURN_IF_ERROR(CheckAnyDifferentiable(backward.targets));
  const auto id_of = [&](int target, int position) {
    return TensorId(Source::Kind::kParameter, bound.targets[target].binding, position);
  };

  GradientsById gradients;
  std::vector<std::vector<int>> positions(backward.targets.size());
  for (int i = 0; i < Count(positions); ++i) {
    GW_ASSIGN_OR_RETURN(positions[i], WantedPositions(bound, i));
    for (const int position : positions[i]) gradients.try_emplace(id_of(i, position));
  }
  std::vector<TensorId> inputs;
  for (const OutputRequest& input : backward.inputs) {
    GW_ASSIGN_OR_RETURN(inputs.emplace_back(), WantedInput(unrolled.names(), input.name));
    gradients.try_emplace(inputs.back());
  }
  GW_RETURN_IF_ERROR(Sweep(backward, unrolled, gradients));

  CallGradients result;
  for (int i = 0; i < Count(positions); ++i) {
    auto& entries = result.targets.emplace_back(backward.targets[i].parameters->schema()->size());
    for (const int position : positions[i]) entries[position] = gradients.at(id_of(i, position));
  }
  for (const TensorId& input : inputs) result.inputs.push_back(gradients.at(input));
  result.as_swept = std::move(gradients);
  return result;
}

}  // namespace gradwire

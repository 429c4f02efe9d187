#include "core/engine/direction.h"

#include <utility>

#include "core/autodiff/batch.h"
#include "core/autodiff/marks.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/graph/primitives.h"

namespace gradwire {

absl::Status DirectionInGraph::Check(const Tangent& tangent, const TensorType& of, bool is_batch) {
  const TensorType& given = tangent.tensor.type;
  if (!IsFloat(of.dtype)) {
    return InvalidRequest(Quote(tangent.name), " is ", DTypeName(of.dtype),
                          ", and only a float tensor can have a tangent");
  }
  if (is_batch && !batch_size_ && !given.shape.empty()) batch_size_ = given.shape[0];
  const Shape expected = is_batch ? Batched(of.shape, batch_size_.value_or(1)) : of.shape;
  if (given.shape == expected) return absl::OkStatus();
  return InvalidRequest("the tangent of ", Quote(tangent.name), " must have shape ",
                        ShapeToString(expected), is_batch ? ", with the batch first" : "",
                        ", but has ", ShapeToString(given.shape));
}

absl::StatusOr<DirectionInGraph> DirectionInGraph::Create(const Direction& direction,
                                                          UnrolledCall& unrolled) {
  if (direction.tangents.empty()) return InvalidRequest("the direction has no tangent");
  DirectionInGraph result;
  result.lineage_ = unrolled.lineage();
  absl::flat_hash_map<TensorId, Value> tangents;
  for (int i = 0; i < Count(direction.tangents); ++i) {
    const Tangent& tangent = direction.tangents[i];
    const auto source = unrolled.names().sources.find(tangent.name);
    if (source == unrolled.names().sources.end()) {
      return InvalidRequest("there is a tangent of ", Quote(tangent.name),
                            ", but the call binds no tensor of that name");
    }
    const TensorType& of = unrolled.names().scope.tensors.at(tangent.name);
    GW_RETURN_IF_ERROR(result.Check(tangent, of, direction.is_batch));
    Value value = Cast(unrolled.AddInput(tangent.tensor.type, {Source::Kind::kTangent, i}),
                       ComputeType(of.dtype));
    if (direction.is_batch) {
      const Value one_of_them = Distinct(Full(unrolled.graph(), GradientType(of), 0.0));
      result.batches_.emplace(one_of_them.id(), std::exchange(value, one_of_them));
    }
    if (!tangents.emplace(IdOf(source->second), value).second) {
      return InvalidRequest(Quote(tangent.name), " has two tangents");
    }
  }
  for (const Trace::Input& input : unrolled.trace().inputs) {
    const auto tangent = tangents.find(IdOf(unrolled.SourceOf(input.value)));
    if (tangent != tangents.end()) result.seeds_.push_back({input.value, tangent->second});
  }
  return result;
}

std::vector<Value> DirectionInGraph::DerivativesOf(absl::Span<const Value> values) const {
  const std::vector<std::optional<Value>> tangents = Tangents(values, seeds_, lineage_);
  std::vector<Value> derivatives;
  derivatives.reserve(values.size());
  for (int i = 0; i < Count(values); ++i) {
    derivatives.push_back(
        tangents[i] ? *tangents[i] : Full(values[i].graph(), GradientType(values[i].type()), 0.0));
  }
  return batch_size_ ? Batch(derivatives, batches_, *batch_size_, lineage_) : derivatives;
}

}  // namespace gradwire

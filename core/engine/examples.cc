#include "core/engine/examples.h"

#include <numeric>
#include <utility>

#include "absl/algorithm/container.h"
#include "core/autodiff/batch.h"
#include "core/engine/errors.h"
#include "core/graph/primitives.h"
#include "core/language/composites/creation.h"

namespace gradwire {
namespace {

Value PerExampleSeeds(Value seed, int64_t count) {
  // Odd, so that no two examples share a key, and none has the call's own.
  constexpr int64_t kStride = 0x1E3779B97F4A7C15;
  const Value stride = Full(seed.graph(), seed.type(), Scalar::OfInteger(kStride));
  return seed + stride + Iota(seed.graph(), {count}) * stride;
}

Value OneForEach(Value numbers, Value like) {
  return Reshape(Cast(numbers, like.dtype()), Batched(Shape(like.rank() - 1, 1), like.shape()[0]));
}

bool IsDifferentiatedBy(const BoundCall& bound, const Source& source) {
  const auto is_of_source = [&](const BoundCall::Target& each) {
    return each.binding == source.index;
  };
  return source.kind == Source::Kind::kParameter && absl::c_any_of(bound.targets, is_of_source) &&
         bound.sets[source.index].state->trainable[source.position];
}

}  // namespace

absl::StatusOr<Examples> Examples::Create(const BoundCall& bound, CallScope& names) {
  const PerExample& request = *bound.call.backward->per_example;
  if (request.inputs.empty()) return InvalidRequest("per_example names no tensor of examples");
  Examples examples;
  for (const absl::string_view name : request.inputs) {
    const auto found = names.scope.tensors.find(name);
    if (found == names.scope.tensors.end()) {
      return InvalidRequest("per_example names ", Quote(name),
                            ", but the call binds no tensor of that name");
    }
    if (IsDifferentiatedBy(bound, names.sources.at(name))) {
      return InvalidRequest(Quote(name), " holds examples, so it must be frozen");
    }
    TensorType& type = found->second;
    if (examples.whole_types_.empty() && !type.shape.empty()) examples.count_ = type.shape[0];
    if (!examples.whole_types_.emplace(name, type).second) {
      return InvalidRequest(Quote(name), " is listed twice");
    }
    if (type.shape.empty() || type.shape[0] != examples.count_) {
      return InvalidRequest(
          "the tensors of examples need first axes of one size, but ", Quote(name), " has shape ",
          ShapeToString(type.shape),
          type.shape.empty() ? "" : absl::StrCat(" beside ", examples.count_, " examples"));
    }
    type.shape[0] = 1;
  }
  return examples;
}

std::vector<Value> Examples::ForEach(absl::Span<const Value> values, UnrolledCall& unrolled) const {
  Replacements batches;
  for (const auto& [name, one] : unrolled.trace().inputs) {
    const auto whole = whole_types_.find(name);
    if (whole == whole_types_.end()) continue;
    const Value all = unrolled.AddInput(whole->second, unrolled.SourceOf(one));
    batches.emplace(one.id(), Reshape(all, Batched(one.shape(), count_)));
    unrolled.SetSource(one, {.kind = Source::Kind::kUnread});
  }
  if (const auto& seed = unrolled.trace().seed) {
    batches.emplace(seed->id(), PerExampleSeeds(*seed, count_));
  }
  return Batch(values, std::move(batches), count_, unrolled.lineage());
}

Value Examples::Norms(absl::Span<const Value> gradients, Graph& graph) const {
  Value squares = Full(graph, {DType::kFloat64, {count_}}, 0.0);
  for (const Value gradient : gradients) {
    Dims own_axes(gradient.rank() - 1);
    std::iota(own_axes.begin(), own_axes.end(), 1);
    const Value wide = Cast(gradient, DType::kFloat64);
    squares = squares + Reshape(Reduce(Combiner::kSum, wide * wide, own_axes), {count_});
  }
  return Apply(Elementwise::kSqrt, squares);
}

std::vector<Value> Examples::Sums(absl::Span<const Value> gradients, Value norms,
                                  const Privacy& privacy, UnrolledCall& unrolled) const {
  std::optional<Value> factors;
  if (const auto& limit = privacy.clip_norm) {
    factors =
        Select(Apply(Elementwise::kLessEqual, norms, *limit), FullLike(norms, 1), *limit / norms);
  }
  language::RandomSource random(unrolled.graph());
  std::vector<Value> sums;
  for (const Value each : gradients) {
    const Shape shape(each.shape().begin() + 1, each.shape().end());
    const Value clipped = factors ? each * OneForEach(*factors, each) : each;
    Value sum = Reshape(Reduce(Combiner::kSum, clipped, {0}), shape);
    if (privacy.noise_std) {
      sum = sum + random.Normal(shape, sum.dtype()).value * Cast(*privacy.noise_std, sum.dtype());
    }
    sums.push_back(sum);
  }
  if (random.seed()) unrolled.SetSource(*random.seed(), {.kind = Source::Kind::kSeed});
  return sums;
}

}  // namespace gradwire

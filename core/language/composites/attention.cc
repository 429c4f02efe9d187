#include "core/language/composites/attention.h"

#include <cmath>
#include <limits>

#include "core/language/composites/creation.h"
#include "core/language/composites/elementwise.h"
#include "core/language/composites/products.h"
#include "core/language/composites/views.h"
#include "core/language/error.h"

namespace gradwire::language {
namespace {

using enum Elementwise;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

void CheckOperands(const Tensor& queries, const Tensor& keys, const Tensor& values) {
  const auto fail = [&](absl::string_view expected) {
    Fail("expected ", expected, ", found shapes ", ShapeToString(queries.shape()), ", ",
         ShapeToString(keys.shape()), " and ", ShapeToString(values.shape()));
  };
  Shape batch;
  for (const Tensor& x : {queries, keys, values}) {
    if (x.rank() < 2) fail("q, k and v with positions and features");
    const auto common = BroadcastShapes(batch, {x.shape().begin(), x.shape().end() - 2});
    if (!common) fail("batch axes that broadcast together");
    batch = common.value_or(Shape());
  }
  if (queries.shape().back() != keys.shape().back()) fail("as many features in q as in k");
  if (keys.shape()[keys.rank() - 2] != values.shape()[values.rank() - 2]) {
    fail("as many positions in k as in v");
  }
}

Tensor Masked(const Tensor& scores, const Tensor& mask) {
  if (BroadcastShapes(mask.shape(), scores.shape()) != scores.shape()) {
    Fail("expected a mask that broadcasts to the scores' shape ", ShapeToString(scores.shape()),
         ", found ", ShapeToString(mask.shape()));
  }
  return IsFloat(mask.dtype) ? Binary(kAdd, scores, mask)
                             : Where(mask, scores, Number(scores.graph(), kHidden));
}

// A softmax that gives zeros, and never divides by 0, where a whole row is hidden.
Value Weights(Value scores) {
  const Dims last = {scores.rank() - 1};
  const Value largest = Apply(kStopGradient, Reduce(Combiner::kMax, scores, last));
  const Value blind = Apply(kEqual, largest, kHidden);
  const Value weights = Apply(kExp, scores - Select(blind, FullLike(largest, 0), largest));
  return weights / Select(blind, FullLike(largest, 1), Reduce(Combiner::kSum, weights, last));
}

}  // namespace

Tensor Attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                 const AttentionOptions& options) {
  CheckOperands(queries, keys, values);
  const Tensor real = ToFloat(Convert(queries, CommonType({queries, keys, values})));
  const double scale =
      options.scale.value_or(1 / std::sqrt(static_cast<double>(queries.shape().back())));
  Tensor scores = Matmul(real.With(real.value * scale), SwapAxes(keys, -1, -2));
  if (options.mask) scores = Masked(scores, *options.mask);
  if (options.causal) {
    const Value ahead =
        DiagonalNumbers(real.graph(), scores.shape()[scores.rank() - 2], scores.shape().back());
    scores = Masked(scores, {Apply(kLessEqual, ahead, 0.0), DType::kBool});
  }
  return Matmul(scores.With(Weights(scores.value)), values);
}

}  // namespace gradwire::language

#include "core/language/composites/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "core/autodiff/marks.h"
#include "core/base/math.h"
#include "core/language/composites/assembly.h"
#include "core/language/composites/elementwise.h"
#include "core/language/composites/products.h"
#include "core/language/composites/views.h"
#include "core/language/error.h"

namespace gradwire::language {
namespace {

using enum Elementwise;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

// Enough to fill a device with each block of queries.
constexpr int64_t kMinBlockScores = int64_t{1} << 21;
constexpr int64_t kBlockRowUnit = 128;
// Each block is a few dozen nodes.
constexpr int64_t kMaxBlocks = 128;

int64_t PositionsOf(const Tensor& x) { return x.shape()[x.rank() - 2]; }

Shape BatchAxesOf(const Tensor& x) { return {x.shape().begin(), x.shape().end() - 2}; }

Shape ShapeOfScores(const Tensor& queries, const Tensor& keys, const Tensor& values) {
  const auto fail = [&](absl::string_view expected) {
    Fail("expected ", expected, ", found shapes ", ShapeToString(queries.shape()), ", ",
         ShapeToString(keys.shape()), " and ", ShapeToString(values.shape()));
  };
  if (std::min({queries.rank(), keys.rank(), values.rank()}) < 2) {
    fail("q, k and v with positions and features");
  }
  const std::optional<Shape> batch = BroadcastShapes(BatchAxesOf(queries), BatchAxesOf(keys));
  if (!batch || !BroadcastShapes(*batch, BatchAxesOf(values))) {
    fail("batch axes that broadcast together");
  }
  if (queries.shape().back() != keys.shape().back()) fail("as many features in q as in k");
  if (PositionsOf(keys) != PositionsOf(values)) fail("as many positions in k as in v");
  const Shape shape = Joined({batch.value_or(Shape()), {PositionsOf(queries), PositionsOf(keys)}});
  CheckShape(shape);
  return shape;
}

Tensor Masked(const Tensor& scores, const Tensor& mask) {
  return IsFloat(mask.dtype) ? Binary(kAdd, scores, mask)
                             : Where(mask, scores, Number(scores.graph(), kHidden));
}

// Part of the axis that is `from_end` before the end, unless x is broadcast along that.
Tensor PartOf(const Tensor& x, int from_end, int64_t start, int64_t size) {
  const int axis = x.rank() - from_end;
  return axis < 0 || x.shape()[axis] == 1 ? x : Narrow(x, axis, start, size);
}

// What is done to the products of queries and keys.
struct Scoring {
  double scale = 1;
  std::optional<Tensor> mask;
  bool causal = false;
};

// Of the queries from position `first` on.
Tensor Scores(const Tensor& queries, int64_t first, const Tensor& keys, const Scoring& scoring) {
  const int64_t rows = PositionsOf(queries);
  const int64_t columns = PositionsOf(keys);
  Tensor scores = Matmul(queries, SwapAxes(keys, -1, -2));
  scores.value = scores.value * scoring.scale;
  if (scoring.mask) {
    scores = Masked(scores, PartOf(PartOf(*scoring.mask, 2, first, rows), 1, 0, columns));
  }
  if (!scoring.causal) return scores;
  Graph& graph = queries.graph();
  const Value positions = Slice(Iota(graph, {first + rows, 1}), {{first, 0}, {1, 1}}, {rows, 1});
  const auto whole = [&](Value x) { return BroadcastTo({x, DType::kInt64}, scores.shape()).value; };
  return Masked(scores, {Apply(kLessEqual, whole(Iota(graph, {1, columns})), whole(positions)),
                         DType::kBool});
}

// The softmax's division comes after the product, where there is less to divide, and the backward
// pass then sums over no row of scores. If it `forgets` them, that pass computes them again.
Tensor Attend(const Tensor& queries, int64_t first, Tensor keys, Tensor values,
              const Scoring& scoring, bool forgets) {
  if (scoring.causal) {
    const int64_t seen = std::min(first + PositionsOf(queries), PositionsOf(keys));
    keys = Narrow(keys, keys.rank() - 2, 0, seen);
    values = Narrow(values, values.rank() - 2, 0, seen);
  }
  Tensor scores = Scores(queries, first, keys, scoring);
  const Dims last = {scores.rank() - 1};
  const Value largest = Apply(kStopGradient, Reduce(Combiner::kMax, scores.value, last));
  // A query that sees no key gives zeros, and never divides by 0.
  const Value blind = Apply(kEqual, largest, kHidden);
  const Value shift = Select(blind, FullLike(largest, 0), largest);

  const Checkpoint checkpoint(queries.graph());
  if (forgets) scores = Scores(queries.With(checkpoint.Enter(queries.value)), first, keys, scoring);
  const Tensor weights = scores.With(Apply(kExp, scores.value - shift));
  Value total = Reduce(Combiner::kSum, weights.value, last);
  Tensor mixed = Matmul(weights, values);
  if (forgets) {
    total = checkpoint.Exit(total);
    mixed.value = checkpoint.Exit(mixed.value);
  }
  return Binary(kDivide, mixed, scores.With(Select(blind, FullLike(total, 1), total)));
}

int64_t RowsOfBlock(const Shape& scores) {
  const int64_t rows = scores[scores.size() - 2];
  const int64_t blocks = std::min(ElementCount(scores) / kMinBlockScores, kMaxBlocks);
  // Two blocks of the least size would save less than they cost.
  if (blocks < 2 || rows <= 2 * kBlockRowUnit) return rows;
  return RoundUp(CeilDiv(rows, blocks), kBlockRowUnit);
}

}  // namespace

Tensor Attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                 const AttentionOptions& options) {
  const Shape scores = ShapeOfScores(queries, keys, values);
  if (options.mask && BroadcastShapes(options.mask->shape(), scores) != scores) {
    Fail("expected a mask that broadcasts to the scores' shape ", ShapeToString(scores), ", found ",
         ShapeToString(options.mask->shape()));
  }
  Tensor real = ToFloat(Convert(queries, CommonType({queries, keys, values})));
  const int64_t features = queries.shape().back();
  Scoring scoring = {options.scale.value_or(1 / std::sqrt(static_cast<double>(features))),
                     options.mask, options.causal};
  // To scale the queries takes a pass of its own, which pays only where the scores are far more.
  if (PositionsOf(keys) > 4 * features) real.value = real.value * std::exchange(scoring.scale, 1);
  const int64_t rows = PositionsOf(queries);
  const int64_t block_rows = RowsOfBlock(scores);
  if (block_rows >= rows) return Attend(real, 0, keys, values, scoring, /*forgets=*/false);

  // Only one block's scores exist at a time, so memory grows in step with the positions.
  std::vector<Tensor> blocks;
  for (int64_t first = 0; first < rows; first += block_rows) {
    const Tensor own = PartOf(real, 2, first, std::min(block_rows, rows - first));
    blocks.push_back(Attend(own, first, keys, values, scoring, /*forgets=*/true));
  }
  return Concat(blocks, -2);
}

}  // namespace gradwire::language

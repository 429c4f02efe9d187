#include "core/language/composites/scans.h"

#include <vector>

#include "core/base/math.h"
#include "core/language/composites/assembly.h"
#include "core/language/composites/views.h"

namespace gradwire::language {
namespace {

// A pass leaves an axis this many times shorter.
constexpr int64_t kBlockSize = 8;
// Summing so many takes no longer than the launches of the passes would.
constexpr int64_t kMaxMaskedTerms = int64_t{1} << 15;

// Along axis 1 of three, in one kernel. The terms are selected, since a product with a triangle
// would spread NaN.
Value MaskedSums(Value x) {
  const int64_t size = x.shape()[1];
  const Value counts =
      Apply(Elementwise::kLessEqual, Iota(x.graph(), {size, 1}), Iota(x.graph(), {size, 1, 1}));
  const Value terms = Reshape(x, {x.shape()[0], 1, size, x.shape()[2]});
  const Value zero = Full(x.graph(), {x.dtype(), {}}, 0.0);
  return Reshape(Reduce(Combiner::kSum, Select(counts, terms, zero), {2}), x.shape());
}

// Along axis 1 of three: the running totals within blocks, combined with those of the blocks
// before. With nothing but the one operation, a product's derivatives of every order are right at
// zeros.
Tensor ScanLines(Combiner combiner, const Tensor& x) {
  const int64_t outer = x.shape()[0];
  const int64_t size = x.shape()[1];
  const int64_t inner = x.shape()[2];
  if (size <= 1 || x.element_count() == 0) return x;
  if (combiner == Combiner::kSum && x.element_count() <= kMaxMaskedTerms / size) {
    return x.With(MaskedSums(x.value));
  }
  const int64_t count = CeilDiv(size, kBlockSize);
  const int64_t block = CeilDiv(size, count);
  const Shape padded = {outer, count * block, inner};
  const Value whole = padded == x.shape() ? x.value : Assemble(padded, {x.value}, {WholeWindow(3)});
  const Tensor blocks = Reshape(x.With(whole), {outer, count, block, inner});
  const auto combine = [&](const Tensor& a, const Tensor& b) {
    return x.With(Apply(ElementwiseOf(combiner), a.value, b.value));
  };

  std::vector<Tensor> totals = {Narrow(blocks, 2, 0, 1)};
  for (int64_t i = 1; i < block; ++i)
    totals.push_back(combine(totals.back(), Narrow(blocks, 2, i, 1)));
  if (count > 1) {
    const Tensor ends = ScanLines(combiner, Reshape(totals.back(), {outer, count, inner}));
    const DType dtype = x.value.dtype();
    const Value none =
        Full(x.graph(), {dtype, {outer, 1, inner}}, Scalar::Identity(combiner, dtype));
    const Tensor before =
        Reshape(Concat({x.With(none), Narrow(ends, 1, 0, count - 1)}, 1), totals[0].shape());
    for (Tensor& total : totals) total = combine(before, total);
  }
  return Narrow(Reshape(Concat(totals, 2), padded), 1, 0, size);
}

Tensor Scan(Combiner combiner, const Tensor& x, int64_t axis) {
  const auto* size = x.shape().begin() + CheckAxis(axis, x.rank());
  const Shape lines = {ElementCount({x.shape().begin(), size}), *size,
                       ElementCount({size + 1, x.shape().end()})};
  return Reshape(ScanLines(combiner, Reshape(x, lines)), x.shape());
}

}  // namespace

Tensor CumSum(const Tensor& x, int64_t axis) { return Scan(Combiner::kSum, Widened(x), axis); }

Tensor CumProd(const Tensor& x, int64_t axis) {
  const Tensor wide = Widened(x);
  // The product of a run in the middle may overflow float32 where no product from the start does.
  const Tensor factors = IsFloat(x.dtype) ? Convert(x, {DType::kFloat64}) : wide;
  return Convert(Scan(Combiner::kProduct, factors, axis), TypeOf(wide));
}

}  // namespace gradwire::language

#include "core/language/composites/scans.h"

#include "core/base/math.h"
#include "core/language/composites/assembly.h"
#include "core/language/composites/views.h"

namespace gradwire::language {
namespace {

using enum Elementwise;

// A pass does this much work for each element, and leaves an axis this many times shorter.
constexpr int64_t kBlockSize = 16;

// Along axis 1 of three, in one kernel. `precedes` says which positions count towards a sum: kLess
// or kLessEqual. They are selected, since a product with a triangle would spread NaN.
Value ShortSums(Value x, Elementwise precedes) {
  const int64_t size = x.shape()[1];
  const Value counts = Apply(precedes, Iota(x.graph(), {size, 1}), Iota(x.graph(), {size, 1, 1}));
  const Value terms = Reshape(x, {x.shape()[0], 1, size, x.shape()[2]});
  const Value zero = Full(x.graph(), {x.dtype(), {}}, 0.0);
  return Reshape(Reduce(Combiner::kSum, Select(counts, terms, zero), {2}), x.shape());
}

// The same for any size: the sums within blocks, plus the totals of the blocks before.
Value Sums(Value x, Elementwise precedes) {
  const int64_t outer = x.shape()[0];
  const int64_t size = x.shape()[1];
  const int64_t inner = x.shape()[2];
  if (size <= 2 * kBlockSize) return ShortSums(x, precedes);
  const int64_t count = CeilDiv(size, kBlockSize);
  const Value padded = Assemble({outer, count * kBlockSize, inner}, {x}, {WholeWindow(3)});
  const Value blocks = Reshape(padded, {outer * count, kBlockSize, inner});
  const Value totals = Reduce(Combiner::kSum, blocks, {1});
  const Value before = Sums(Reshape(totals, {outer, count, inner}), kLess);
  const Value sums = ShortSums(blocks, precedes) + Reshape(before, totals.shape());
  return Slice(Reshape(sums, padded.shape()), WholeWindow(3), x.shape());
}

}  // namespace

Tensor CumSum(const Tensor& x, int64_t axis) {
  const int along = CheckAxis(axis, x.rank());
  const Tensor wide = Widened(x);
  const auto* size = x.shape().begin() + along;
  const Shape lines = {ElementCount({x.shape().begin(), size}), *size,
                       ElementCount({size + 1, x.shape().end()})};
  return wide.With(Reshape(Sums(Reshape(wide.value, lines), kLessEqual), x.shape()));
}

// Each pass doubles the factors that an element has taken in. With nothing but multiplications, the
// derivatives of every order are right at zeros.
Tensor CumProd(const Tensor& x, int64_t axis) {
  const int along = CheckAxis(axis, x.rank());
  const int64_t size = x.shape()[along];
  const Tensor wide = Widened(x);
  // The product of a run in the middle may overflow float32 where no product from the start does.
  Tensor products = IsFloat(x.dtype) ? Convert(x, {DType::kFloat64}) : wide;
  for (int64_t reach = 1; reach < size; reach *= 2) {
    const Value longer = Narrow(products, along, 0, size - reach).value *
                         Narrow(products, along, reach, size - reach).value;
    products = Concat({Narrow(products, along, 0, reach), products.With(longer)}, along);
  }
  return Convert(products, TypeOf(wide));
}

}  // namespace gradwire::language

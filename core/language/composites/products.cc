#include "core/language/composites/products.h"

#include <optional>

#include "core/language/composites/elementwise.h"
#include "core/language/composites/views.h"
#include "core/language/error.h"

namespace gradwire::language {
namespace {

Shape BatchOf(const Tensor& x) { return {x.shape().begin(), x.shape().end() - 2}; }

Shape Extended(Shape batch, int64_t rows, int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

// No library multiplies integers, so this is a sum of products, which fuses into one kernel.
Value IntegerProduct(const Tensor& a, const Tensor& b) {
  const Tensor terms = Binary(Elementwise::kMultiply, ExpandDims(a, {-1}), ExpandDims(b, {-3}));
  const Combiner combiner = a.dtype == DType::kBool ? Combiner::kMax : Combiner::kSum;
  return Reduce(combiner, terms.value, {terms.rank() - 2});
}

Value FloatProduct(const Tensor& a, const Tensor& b, const Shape& batch) {
  const int64_t rows = a.shape()[a.rank() - 2];
  const int64_t inner = a.shape().back();
  const int64_t columns = b.shape().back();
  // With one matrix on the right, the batch is only more rows.
  if (ElementCount(BatchOf(b)) == 1) {
    return Matmul(Reshape(a.value, {ElementCount(batch) * rows, inner}),
                  Reshape(b.value, {inner, columns}));
  }
  return Matmul(BroadcastTo(a, Extended(batch, rows, inner)).value,
                BroadcastTo(b, Extended(batch, inner, columns)).value);
}

}  // namespace

Tensor Matmul(const Tensor& a, const Tensor& b) {
  const auto fail = [&](absl::string_view expected) {
    Fail("expected ", expected, ", found shapes ", ShapeToString(a.shape()), " and ",
         ShapeToString(b.shape()));
  };
  if (a.rank() == 0 || b.rank() == 0) fail("vectors or matrices (use * to scale)");
  const ElementType type = CommonType({a, b});
  const Tensor left = Convert(a.rank() == 1 ? ExpandDims(a, {0}) : a, type);
  const Tensor right = Convert(b.rank() == 1 ? ExpandDims(b, {1}) : b, type);
  if (left.shape().back() != right.shape()[right.rank() - 2]) {
    fail("as many columns on the left as rows on the right");
  }
  const std::optional<Shape> common = BroadcastShapes(BatchOf(left), BatchOf(right));
  if (!common) fail("batch axes that broadcast together");
  const Shape batch = common.value_or(Shape());

  Shape shape = batch;
  if (a.rank() > 1) shape.push_back(a.shape()[a.rank() - 2]);
  if (b.rank() > 1) shape.push_back(b.shape().back());
  CheckShape(shape);
  const Value product =
      IsFloat(type.dtype) ? FloatProduct(left, right, batch) : IntegerProduct(left, right);
  return Wrapped(left, Reshape(product, shape));
}

Tensor Dot(const Tensor& a, const Tensor& b) {
  if (a.rank() == 0 || b.rank() == 0) return Binary(Elementwise::kMultiply, a, b);
  if (b.rank() > 2) {
    Fail("expected a vector or a matrix on the right, found shape ", ShapeToString(b.shape()),
         "; @ multiplies batches");
  }
  return Matmul(a, b);
}

Tensor Outer(const Tensor& a, const Tensor& b) {
  return Binary(Elementwise::kMultiply, ExpandDims(Ravel(a), {1}), Ravel(b));
}

}  // namespace gradwire::language

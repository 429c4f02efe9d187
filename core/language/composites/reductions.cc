#include "core/language/composites/reductions.h"

#include <algorithm>

#include "core/language/error.h"

namespace gradwire::language {
namespace {

using enum Elementwise;

// Checked axes of one shape. Partial results keep them, with size 1, until Finish.
class Reduction {
 public:
  Reduction(const Tensor& x, const Over& over)
      : axes_(over.axes ? CheckAxes(*over.axes, x.rank()) : AllAxes(x.rank())) {
    std::sort(axes_.begin(), axes_.end());
    for (int axis = 0; axis < x.rank(); ++axis) {
      const bool reduced = std::binary_search(axes_.begin(), axes_.end(), axis);
      kept_shape_.push_back(reduced ? 1 : x.shape()[axis]);
      spanned_shape_.push_back(reduced ? x.shape()[axis] : 1);
      if (!reduced || over.keep_dims) result_shape_.push_back(kept_shape_.back());
    }
  }

  // Of the elements that each result covers.
  double count() const { return static_cast<double>(ElementCount(spanned_shape_)); }

  Value Combine(Combiner combiner, Value x) const { return Reduce(combiner, x, axes_); }
  Value Sum(Value x) const { return Combine(Combiner::kSum, x); }
  Value Finish(Value kept) const { return Reshape(kept, result_shape_); }

  // Each element's number among those that it is combined with.
  Value Positions(Graph& graph) const { return Iota(graph, spanned_shape_); }

  Value First(Value x) const {
    return Slice(x, {Dims(x.rank(), 0), Dims(x.rank(), 1)}, kept_shape_);
  }

  void RequireElements(const Tensor& x) const {
    if (count() > 0) return;
    Fail("expected at least one element along axes ", ShapeToString(axes_), ", found shape ",
         ShapeToString(x.shape()));
  }

 private:
  Dims axes_;
  Shape kept_shape_;
  Shape spanned_shape_;
  Shape result_shape_;
};

Tensor Reduced(Combiner combiner, const Tensor& x, const Over& over) {
  const Reduction reduction(x, over);
  return x.With(reduction.Finish(reduction.Combine(combiner, x.value)));
}

Tensor Extreme(Combiner combiner, const Tensor& x, const Over& over) {
  Reduction(x, over).RequireElements(x);
  return Reduced(combiner, x, over);
}

Tensor ArgExtreme(Combiner combiner, const Tensor& x, const Over& over) {
  if (over.axes && over.axes->size() != 1) {
    Fail("expected one axis, found ", ShapeToString(*over.axes));
  }
  const Reduction reduction(x, over);
  reduction.RequireElements(x);
  Value hit = Apply(kEqual, x.value, reduction.Combine(combiner, x.value));
  if (IsFloat(x.dtype)) hit = Apply(kOr, hit, Apply(kNotEqual, x.value, x.value));
  const Value candidates =
      Select(hit, reduction.Positions(x.graph()), Integer(x.graph(), x.element_count()));
  return {reduction.Finish(reduction.Combine(Combiner::kMin, candidates)), DType::kInt64, x.weak};
}

// Measured from the first element, so that equal values give exactly 0 however the mean rounds.
Value Deviations(Value x, const Reduction& reduction) {
  if (reduction.count() == 0) return x;
  const Value offsets = x - Apply(kStopGradient, reduction.First(x));
  return offsets - reduction.Sum(offsets) / reduction.count();
}

// What to divide x by so that its squares stay in range. It is as near to 1 as that allows, since
// the backward pass multiplies cotangents by it and by its reciprocal.
Value ScaleForSquares(Value x, const Reduction& reduction) {
  const double bound = x.dtype() == DType::kFloat64 ? 0x1p400 : 0x1p40;
  const Value largest = reduction.Combine(Combiner::kMax, Apply(kAbs, Apply(kStopGradient, x)));
  const Value usable = Apply(kAnd, Apply(kLess, 0.0, largest), Apply(kLess, largest, kInfinity));
  const Value bounded = Apply(kMinimum, Apply(kMaximum, largest, 1 / bound), bound);
  return Select(usable, largest / bounded, FullLike(largest, 1));
}

// sqrt(sum(x * x) / divisor), with slope 0 at 0.
Value RootOfSquares(Value x, const Reduction& reduction, double divisor) {
  const Value scale = ScaleForSquares(x, reduction);
  const Value scaled = x / scale;
  const Value total = reduction.Sum(scaled * scaled);
  const Value squares = divisor == 1 ? total : total / divisor;
  const Value zero = Apply(kEqual, squares, 0.0);
  const Value root = Apply(kSqrt, Select(zero, FullLike(squares, 1), squares));
  return Select(zero, FullLike(root, 0), root * scale);
}

// What to subtract before exponentials: the maximum, where that is finite. Results don't depend on
// it, so derivatives need not pass through it.
Value Shift(Value x, const Reduction& reduction) {
  const Value largest = Apply(kStopGradient, reduction.Combine(Combiner::kMax, x));
  return Select(Apply(kLess, Apply(kAbs, largest), kInfinity), largest, FullLike(largest, 0));
}

}  // namespace

Tensor Sum(const Tensor& x, const Over& over) { return Reduced(Combiner::kSum, Widened(x), over); }

Tensor Prod(const Tensor& x, const Over& over) {
  return Reduced(Combiner::kProduct, Widened(x), over);
}

Tensor Mean(const Tensor& x, const Over& over) {
  const Tensor real = ToFloat(x);
  const Reduction reduction(x, over);
  return real.With(reduction.Finish(reduction.Sum(real.value) / reduction.count()));
}

Tensor Max(const Tensor& x, const Over& over) { return Extreme(Combiner::kMax, x, over); }
Tensor Min(const Tensor& x, const Over& over) { return Extreme(Combiner::kMin, x, over); }

Tensor Any(const Tensor& x, const Over& over) {
  return Reduced(Combiner::kMax, {Truth(x), DType::kBool, x.weak}, over);
}

Tensor All(const Tensor& x, const Over& over) {
  return Reduced(Combiner::kMin, {Truth(x), DType::kBool, x.weak}, over);
}

Tensor ArgMax(const Tensor& x, const Over& over) { return ArgExtreme(Combiner::kMax, x, over); }
Tensor ArgMin(const Tensor& x, const Over& over) { return ArgExtreme(Combiner::kMin, x, over); }

Tensor Var(const Tensor& x, const Over& over, double ddof) {
  const Tensor real = ToFloat(x);
  const Reduction reduction(x, over);
  const Value deviations = Deviations(real.value, reduction);
  const double divisor = std::max(reduction.count() - ddof, 0.0);
  return real.With(reduction.Finish(reduction.Sum(deviations * deviations) / divisor));
}

Tensor Std(const Tensor& x, const Over& over, double ddof) {
  const Tensor real = ToFloat(x);
  const Reduction reduction(x, over);
  const double divisor = std::max(reduction.count() - ddof, 0.0);
  return real.With(
      reduction.Finish(RootOfSquares(Deviations(real.value, reduction), reduction, divisor)));
}

Tensor Norm(const Tensor& x, const Over& over) {
  const Tensor real = ToFloat(x);
  const Reduction reduction(x, over);
  return real.With(reduction.Finish(RootOfSquares(real.value, reduction, 1)));
}

Value ScaleForSquares(const Tensor& x, const Dims& axes) {
  return ScaleForSquares(x.value, Reduction(x, {axes}));
}

Tensor LogSumExp(const Tensor& x, const Over& over) {
  const Tensor real = ToFloat(x);
  const Reduction reduction(x, over);
  const Value shift = Shift(real.value, reduction);
  const Value total = reduction.Sum(Apply(kExp, real.value - shift));
  // Selected, so that the logarithm's infinite slope at 0 reaches no gradient.
  return real.With(reduction.Finish(
      Select(Apply(kEqual, total, 0.0), FullLike(total, -kInfinity), Apply(kLog, total) + shift)));
}

Tensor Softmax(const Tensor& x, const Over& over) {
  const Tensor real = ToFloat(x);
  const Reduction reduction(x, over);
  const Value weights = Apply(kExp, real.value - Shift(real.value, reduction));
  return real.With(weights / reduction.Sum(weights));
}

Tensor LogSoftmax(const Tensor& x, const Over& over) {
  const Tensor real = ToFloat(x);
  const Reduction reduction(x, over);
  const Value shifted = real.value - Shift(real.value, reduction);
  return real.With(shifted - Apply(kLog, reduction.Sum(Apply(kExp, shifted))));
}

}  // namespace gradwire::language

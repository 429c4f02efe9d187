// Reductions, scans and sorts.
#include "core/language/composites/reductions.h"

#include <algorithm>
#include <array>

#include "core/language/composites/scans.h"
#include "core/language/composites/sorting.h"
#include "core/onnx/operators/operator.h"

namespace gradwire::onnx {
namespace {

using enum Elementwise;
using language::Over;
using Reducer = Tensor (*)(const Tensor&, const Over&);

template <Reducer kReducer>
Results LowerReduction(Operation& op) {
  Over over = {op.IntsAt(1, "axes").value_or(Dims()), op.Flag("keepdims", true)};
  if (over.axes->empty() && !op.Flag("noop_with_empty_axes")) over.axes.reset();
  return {Convert(kReducer(op[0], over), TypeOf(op[0]))};
}

// A float32 would not hold an integer's digits.
template <Reducer kReducer>
Tensor AsReals(const Tensor& x, const Over& over) {
  return kReducer(IsFloat(x.dtype) ? x : Convert(x, {DType::kFloat64}), over);
}

// Unlike NumPy's, these take an empty axis, and give the type's lowest or highest value.
template <Combiner kCombiner>
Tensor Extreme(const Tensor& x, const Over& over) {
  Dims axes = over.axes ? CheckAxes(*over.axes, x.rank()) : AllAxes(x.rank());
  std::sort(axes.begin(), axes.end());
  const Tensor kept = x.With(Reduce(kCombiner, x.value, axes));
  return over.keep_dims ? kept : Squeeze(kept, axes);
}

Tensor SumOfSizes(const Tensor& x, const Over& over) { return Sum(Unary(kAbs, x), over); }
Tensor SumOfSquares(const Tensor& x, const Over& over) { return Sum(Square(x), over); }
Tensor LogOfSum(const Tensor& x, const Over& over) { return Unary(kLog, Sum(x, over)); }

template <Reducer kFinder>
Results LowerArgExtreme(Operation& op) {
  const int axis = CheckAxis(op.Int("axis", 0), op[0].rank());
  const Over over = {Dims{axis}, op.Flag("keepdims", true)};
  if (!op.Flag("select_last_index")) return {kFinder(op[0], over)};
  const Tensor from_end = kFinder(Flip(op[0], Dims{axis}), over);
  return {Binary(kSubtract, language::Number(op.graph(), op[0].shape()[axis] - 1), from_end)};
}

template <Reducer kReducer>
Results LowerGlobalPool(Operation& op) {
  const int rank = op[0].rank();
  if (rank < 2) Fail("expected a batch and channels");
  return {kReducer(op[0], {LastSizes(AllAxes(rank), rank - 2), true})};
}

Results LowerCumSum(Operation& op) {
  const int axis = CheckAxis(op.KnownInt(1), op[0].rank());
  const auto in_order = [&](const Tensor& x) {
    return op.Flag("reverse") ? Flip(x, Dims{axis}) : x;
  };
  Tensor terms = in_order(op[0]);
  if (op.Flag("exclusive") && terms.element_count() > 0) {
    Dims before(terms.rank(), 0);
    Dims after = before;
    before[axis] = 1;
    after[axis] = -1;
    terms = PadOrCrop(terms, before, after);
  }
  return {Convert(in_order(CumSum(terms, axis)), TypeOf(op[0]))};
}

// Sorted, whether or not the node asks for that.
Results LowerTopK(Operation& op) {
  using enum language::Order;
  const auto [values, indices] =
      Sort(op[0], op.Int("axis", -1), op.Flag("largest", true) ? kDescending : kAscending,
           op.KnownInt(1));
  return {values, indices};
}

constexpr absl::string_view kOfReductions = "axes keepdims noop_with_empty_axes";
constexpr absl::string_view kOfPositions = "axis keepdims select_last_index";

constexpr auto kReductionRows = std::to_array<Operator>({
    {"ArgMax", 1, "x", kOfPositions, LowerArgExtreme<language::ArgMax>},
    {"ArgMin", 1, "x", kOfPositions, LowerArgExtreme<language::ArgMin>},
    {"CumSum", 11, "xk", "exclusive reverse", LowerCumSum},
    {"GlobalAveragePool", 1, "x", "", LowerGlobalPool<language::Mean>},
    {"GlobalMaxPool", 1, "x", "", LowerGlobalPool<language::Max>},
    {"ReduceL1", 1, "x|k", kOfReductions, LowerReduction<SumOfSizes>},
    {"ReduceL2", 1, "x|k", kOfReductions, LowerReduction<AsReals<language::Norm>>},
    {"ReduceLogSum", 1, "x|k", kOfReductions, LowerReduction<AsReals<LogOfSum>>},
    {"ReduceLogSumExp", 1, "x|k", kOfReductions, LowerReduction<AsReals<language::LogSumExp>>},
    {"ReduceMax", 1, "x|k", kOfReductions, LowerReduction<Extreme<Combiner::kMax>>},
    {"ReduceMean", 1, "x|k", kOfReductions, LowerReduction<AsReals<language::Mean>>},
    {"ReduceMin", 1, "x|k", kOfReductions, LowerReduction<Extreme<Combiner::kMin>>},
    {"ReduceProd", 1, "x|k", kOfReductions, LowerReduction<language::Prod>},
    {"ReduceSum", 1, "x|k", kOfReductions, LowerReduction<language::Sum>},
    {"ReduceSumSquare", 1, "x|k", kOfReductions, LowerReduction<SumOfSquares>},
    {"TopK", 10, "xk", "axis largest sorted", LowerTopK},
});

}  // namespace

absl::Span<const Operator> ReductionOperators() { return kReductionRows; }

}  // namespace gradwire::onnx

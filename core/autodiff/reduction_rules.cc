#include "core/autodiff/reduction_rules.h"

#include "core/graph/primitives.h"

namespace gradwire {
namespace {

using enum Elementwise;

// Whether x is the extreme that a max or min chose. A NaN always is.
Value Wins(Value x, Value extreme) {
  return Apply(kOr, Apply(kEqual, x, extreme), Apply(kNotEqual, x, x));
}

// Counted in int64, since a float32 count stops being exact at 2^24.
Value AsCount(Value flags) { return Cast(flags, DType::kInt64); }

}  // namespace

Value OnlyWhere(Value condition, Value x) { return Select(condition, x, FullLike(x, 0)); }

// Zeros are counted, not divided by. The one other zero appears as itself and not as 0, which keeps
// second derivatives right.
Value ProductOfOthers(Value x, const Dims& axes) {
  // In float64, so that a float32 product which overflows doesn't spoil factors that fit.
  const Value wide = Cast(x, DType::kFloat64);
  const Value is_zero = Apply(kEqual, wide, 0);
  const Value factors = Select(is_zero, FullLike(wide, 1), wide);
  const Value other_factors = Reduce(Combiner::kProduct, factors, axes) / factors;
  const auto sum_of_others = [&](Value each) { return Reduce(Combiner::kSum, each, axes) - each; };
  const Value other_zero_count = sum_of_others(AsCount(is_zero));
  const Value other_zeros = Select(
      Apply(kEqual, other_zero_count, 0), FullLike(wide, 1),
      OnlyWhere(Apply(kEqual, other_zero_count, 1), sum_of_others(OnlyWhere(is_zero, wide))));
  return Cast(Apply(kChain, other_zeros, other_factors), x.dtype());
}

Ties TiesOfReduce(Value extreme) {
  const Value wins = Wins(extreme.operand(0), extreme);
  // Unlike a scatter's, a reduction's long sums are finished in float64.
  return {wins, Reduce(Combiner::kSum, Cast(wins, extreme.dtype()), extreme.node().axes)};
}

ScatterTies TiesOfScatter(Value extreme) {
  const Value index = extreme.operand(1);
  const Value base_wins = Wins(extreme.operand(0), extreme);
  const Value update_wins = Wins(extreme.operand(2), Gather(extreme, index));
  const Value count = Scatter(Combiner::kSum, AsCount(base_wins), index, AsCount(update_wins));
  return {base_wins, update_wins, Cast(count, extreme.dtype())};
}

}  // namespace gradwire

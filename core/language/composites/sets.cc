#include "core/language/composites/sets.h"

#include <bit>
#include <limits>
#include <utility>
#include <vector>

#include "core/base/math.h"
#include "core/language/composites/assembly.h"
#include "core/language/composites/elementwise.h"
#include "core/language/error.h"

namespace gradwire::language {
namespace {

using enum Elementwise;

// The products of this many sets fit one kernel. More are gathered for a matmul.
constexpr int kMaxFusedGram = 7;

Value Wide(const Tensor& x) { return Cast(x.value, DType::kFloat64); }
Value OnlyWhere(Value condition, Value x) { return Select(condition, x, FullLike(x, 0)); }

Value Link(const SetSite& site, SetReduction::Kind kind, std::vector<Value> operands, Shape shape) {
  const Value result = operands[0].graph().AddInput({DType::kFloat64, std::move(shape)});
  site.links.reductions.push_back({kind, std::move(operands), result, site.place});
  return result;
}

Value SumOfAll(const SetSite& site, Value x) {
  const Value own = Reshape(Reduce(Combiner::kSum, x, AllAxes(x.rank())), {});
  return Link(site, SetReduction::Kind::kSum, {own}, {});
}

void CheckEqualShapes(absl::Span<const Tensor> sets) {
  for (const Tensor& x : sets) {
    if (x.shape() == sets[0].shape()) continue;
    Fail("expected equal shapes, found ", ShapeToString(sets[0].shape()), " and ",
         ShapeToString(x.shape()));
  }
}

// Knuth's merge exchange, a sorting network for any count. NaN sorts last, so that it is trimmed.
void SortElementwise(std::vector<Tensor>& values) {
  const int count = Count(values);
  const int half = static_cast<int>(std::bit_ceil(values.size()) / 2);
  for (int bit = half; bit > 0; bit /= 2) {
    for (int span = half, phase = 0, gap = bit; span >= bit;
         gap = span - bit, span /= 2, phase = bit) {
      for (int i = 0; i + gap < count; ++i) {
        if ((i & bit) != phase) continue;
        const Tensor a = values[i];
        const Tensor b = values[i + gap];
        const Tensor in_order = Binary(kOr, Binary(kLess, a, b), Binary(kNotEqual, b, b));
        values[i] = Where(in_order, a, b);
        values[i + gap] = Where(in_order, b, a);
      }
    }
  }
}

}  // namespace

Tensor Total(const SetSite& site, const Tensor& x) { return WeakFloat(SumOfAll(site, Wide(x))); }

Tensor GlobalMax(const SetSite& site, const Tensor& x) {
  const Value own = Reshape(Reduce(Combiner::kMax, Wide(x), AllAxes(x.rank())), {});
  return WeakFloat(Link(site, SetReduction::Kind::kMax, {own}, {}));
}

Tensor GlobalDot(const SetSite& site, const Tensor& a, const Tensor& b) {
  CheckEqualShapes({a, b});
  return WeakFloat(SumOfAll(site, Wide(a) * Wide(b)));
}

// The squares of narrower types always fit a float64. Those of very large and very small float64
// elements are also summed at another scale, in the same pass.
Tensor GlobalNorm(const SetSite& site, const Tensor& x) {
  constexpr double kExtreme = 0x1p400;
  constexpr double kScale = 0x1p600;
  const Value wide = Wide(x);
  const auto root_of_squares = [&](Value each) {
    return Apply(kSqrt, SumOfAll(site, each * each));
  };
  const auto rescaled_root = [&](Value is_extreme, double scale) {
    if (x.value.dtype() == DType::kFloat64) {
      return root_of_squares(OnlyWhere(is_extreme, wide) * scale) / scale;
    }
    return Apply(kSqrt, SumOfAll(site, Full(x.graph(), {DType::kFloat64, {}}, 0.0))) / scale;
  };
  const Value plain = root_of_squares(wide);
  const Value of_large = rescaled_root(Apply(kLess, kExtreme, Apply(kAbs, wide)), 1 / kScale);
  const Value of_small = rescaled_root(Apply(kLess, Apply(kAbs, wide), 1 / kExtreme), kScale);
  // An infinite element of a narrower type shows in the plain sum alone.
  const Value overflowed =
      Apply(kAnd, Apply(kEqual, plain, kInfinity), Apply(kLess, 0.0, of_large));
  return WeakFloat(
      Select(overflowed, of_large, Select(Apply(kLess, plain, 1 / kExtreme), of_small, plain)));
}

Tensor Cosine(const SetSite& site, const Tensor& a, const Tensor& b) {
  CheckEqualShapes({a, b});
  const auto direction = [&](const Tensor& x) {
    const Value norm = GlobalNorm(site, x).value;
    return Wide(x) / Select(Apply(kEqual, norm, 0.0), FullLike(norm, 1), norm);
  };
  const Value first = direction(a);
  const Value cosine = SumOfAll(site, first * direction(b));
  return WeakFloat(Apply(kMinimum, Apply(kMaximum, cosine, -1.0), 1.0));
}

Tensor Gram(const SetSite& site, absl::Span<const Tensor> sets) {
  CheckEqualShapes(sets);
  const int count = Count(sets);
  if (count > kMaxFusedGram) {
    std::vector<Value> operands;
    for (const Tensor& x : sets) operands.push_back(Wide(x));
    return WeakFloat(Link(site, SetReduction::Kind::kGram, std::move(operands), {count, count}));
  }
  std::vector<Tensor> products;
  for (int i = 0; i < count; ++i) {
    for (int j = 0; j < count; ++j) {
      products.push_back(j < i ? products[j * count + i] : GlobalDot(site, sets[i], sets[j]));
    }
  }
  return WeakFloat(Reshape(Stack(products, 0).value, {count, count}));
}

Tensor ClipByGlobalNorm(const SetSite& site, const Tensor& x, const Tensor& limit) {
  if (limit.rank() != 0)
    Fail("expected one number for limit, found ", ShapeToString(limit.shape()));
  if (const auto known = LiteralValue(limit); known && !(*known >= 0)) {
    Fail("expected a limit of at least 0, found ", *known);
  }
  // A negative limit must not turn the gradient round.
  const Value bound =
      Select(Apply(kLess, Wide(limit), 0.0),
             FullLike(Wide(limit), std::numeric_limits<double>::quiet_NaN()), Wide(limit));
  const Value norm = GlobalNorm(site, x).value;
  const Value factor = Select(Apply(kLessEqual, norm, bound), FullLike(norm, 1), bound / norm);
  return Binary(kMultiply, ToFloat(x), WeakFloat(factor));
}

// A projected gradient is a combination of the given ones, so the Gram matrix is all that the
// projections need. Row i of `shares` is the combination that gradient i has become.
Tensor PcGrad(const SetSite& site, absl::Span<const Tensor> sets) {
  Graph& graph = sets[0].graph();
  const int count = Count(sets);
  const Value gram = Gram(site, sets).value;
  const Value rows = Coordinates(graph, gram.shape(), 0);
  const Value columns = Coordinates(graph, gram.shape(), 1);
  Value shares = Cast(Apply(kEqual, rows, columns), DType::kFloat64);
  for (int other = 0; other < count; ++other) {
    const Value products = Slice(gram, {{other, 0}, {1, 1}}, {1, count});
    const Value length = Slice(gram, {{other, other}, {1, 1}}, {1, 1});
    const Value overlap = Reduce(Combiner::kSum, shares * products, {1});
    const Value opposes =
        Apply(kAnd, Apply(kLess, overlap, 0.0), Apply(kNotEqual, rows, Integer(graph, other)));
    const Value is_other = Apply(kEqual, columns, Integer(graph, other));
    shares = Select(Apply(kAnd, opposes, is_other), shares - overlap / length, shares);
  }
  const Value factors = Reduce(Combiner::kSum, shares, {0});
  std::vector<Tensor> terms;
  for (int i = 0; i < count; ++i) {
    const Value factor = Reshape(Slice(factors, {{0, i}, {1, 1}}, {1, 1}), {});
    terms.push_back(Binary(kMultiply, sets[i], WeakFloat(factor)));
  }
  return AddAll(terms);
}

Tensor TrimmedMean(absl::Span<const Tensor> sets, int64_t trim) {
  CheckEqualShapes(sets);
  if (trim < 0 || trim > (Count(sets) - 1) / 2) {
    Fail("expected trim from 0 to ", (Count(sets) - 1) / 2, " for ", sets.size(), " sets, found ",
         trim);
  }
  std::vector<Tensor> values(sets.begin(), sets.end());
  if (trim > 0) SortElementwise(values);
  const absl::Span<Tensor> kept = absl::MakeSpan(values).subspan(trim, sets.size() - 2 * trim);
  // Dividing first keeps the sum in range.
  for (Tensor& x : kept) x = Binary(kDivide, x, Number(x.graph(), int64_t{Count(kept)}));
  return AddAll(kept);
}

Tensor AddAll(absl::Span<const Tensor> terms) {
  if (terms.size() == 1) return terms[0];
  const Tensor first = AddAll(terms.first(terms.size() / 2));
  return Binary(kAdd, first, AddAll(terms.subspan(terms.size() / 2)));
}

}  // namespace gradwire::language

// The functions that only an expression of sets has.
#include <array>
#include <utility>

#include "core/language/composites/elementwise.h"
#include "core/language/composites/products.h"
#include "core/language/composites/sets.h"
#include "core/language/error.h"
#include "core/language/functions/library.h"
#include "core/language/runtime/conversions.h"

namespace gradwire::language {
namespace {

using Args = const Arguments&;

constexpr size_t kMaxSets = 1024;

SetSite SiteOf(Args args) {
  SetLinks* links = args.context().set_links();
  if (links == nullptr) {
    Fail("this works on whole sets, so only in combine, measure and an optimizer");
  }
  return {*links, args.context().place()};
}

// Takes f(a, b) as f([a, b]).
std::vector<Tensor> SetsOf(Args args) {
  SiteOf(args);
  const std::vector<Object>& given = args.rest("sets");
  const List* list = given.size() == 1 ? AsSequence(given[0]) : nullptr;
  const std::vector<Object>& items = list != nullptr ? list->items : given;
  if (items.empty()) Fail("expected at least one set");
  if (items.size() > kMaxSets) Refuse("there are more than ", kMaxSets, " sets");
  std::vector<Tensor> sets;
  sets.reserve(items.size());
  for (const Object& item : items) sets.push_back(ToTensor(args.context(), item, "a set"));
  return sets;
}

template <Tensor (*Composite)(const SetSite&, const Tensor&)>
Object OfOne(Args args) {
  return Composite(SiteOf(args), args.tensor("e"));
}

template <Tensor (*Composite)(const SetSite&, absl::Span<const Tensor>)>
Object OfSeveral(Args args) {
  return Composite(SiteOf(args), SetsOf(args));
}

Object CallDot(Args args) {
  const Tensor x = args.x();
  const Tensor y = args.tensor("y");
  return args.context().set_links() == nullptr ? Dot(x, y) : GlobalDot(SiteOf(args), x, y);
}

Object CallCosine(Args args) {
  const Tensor a = args.tensor("a");
  return Cosine(SiteOf(args), a, args.tensor("b"));
}

Object CountNonFinite(Args args) {
  return Total(SiteOf(args), Unary(Elementwise::kNot, IsFinite(args.tensor("e"))));
}

Object CallClip(Args args) {
  const Tensor e = args.tensor("e");
  return ClipByGlobalNorm(SiteOf(args), e, args.tensor("limit"));
}

Object CallWeight(Args args) {
  SetLinks& links = SiteOf(args).links;
  return args.context().bindings().WeightOf(args.tensor("g"), links);
}

Tensor MeanByWeights(std::vector<Tensor> sets, absl::Span<const Tensor> weights) {
  if (weights.size() != sets.size()) {
    Fail("expected a weight for each of ", sets.size(), " sets, found ", weights.size());
  }
  const Tensor total = AddAll(weights);
  for (size_t i = 0; i < sets.size(); ++i) {
    const Tensor share = Binary(Elementwise::kDivide, weights[i], total);
    // A weight of 0 leaves a set out, even one with NaNs.
    const Tensor zero = Number(share.graph(), 0.0);
    sets[i] = Where(Binary(Elementwise::kEqual, share, zero), zero,
                    Binary(Elementwise::kMultiply, sets[i], share));
  }
  return AddAll(sets);
}

Object WeightedMean(Args args) {
  SetLinks& links = SiteOf(args).links;
  const std::vector<Tensor> sets = SetsOf(args);
  SetLinks::Mean mean;
  Tensor result;
  if (args.has("weights")) {
    result = MeanByWeights(sets, args.tensors("weights"));
  } else {
    // A gradient set is a weighted sum already, so its own weight only divides.
    std::vector<Tensor> weights;
    for (const Tensor& set : sets) {
      weights.push_back(args.context().bindings().WeightOf(set, links));
      mean.weights.push_back(weights.back().value);
    }
    const Tensor sum = AddAll(sets);
    result = Binary(Elementwise::kDivide, sum, AddAll(weights));
  }
  mean.value = result.value;
  links.means.push_back(std::move(mean));
  return result;
}

Object Median(Args args) {
  const std::vector<Tensor> sets = SetsOf(args);
  return TrimmedMean(sets, (std::ssize(sets) - 1) / 2);
}

Object CallTrimmedMean(Args args) { return TrimmedMean(SetsOf(args), args.integer("trim", 1)); }

constexpr auto kSetRows = std::to_array<FunctionRow>({
    {"dot", "x, y", CallDot},
    {"total", "e", OfOne<Total>},
    {"global_max", "e", OfOne<GlobalMax>},
    {"global_norm", "e", OfOne<GlobalNorm>},
    {"count_non_finite", "e", CountNonFinite},
    {"cosine", "a, b", CallCosine},
    {"gram", "*sets", OfSeveral<Gram>},
    {"weight", "g", CallWeight},

    {"weighted_mean", "*sets, weights=", WeightedMean},
    {"clip_by_global_norm", "e, limit", CallClip},
    {"pcgrad", "*sets", OfSeveral<PcGrad>},
    {"median", "*sets", Median},
    {"trimmed_mean", "*sets, trim=", CallTrimmedMean},
});

}  // namespace

absl::Span<const FunctionRow> SetFunctions() { return kSetRows; }

}  // namespace gradwire::language

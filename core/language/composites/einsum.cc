#include "core/language/composites/einsum.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <utility>

#include "absl/strings/match.h"
#include "core/base/math.h"
#include "core/language/composites/einsum_equation.h"
#include "core/language/composites/elementwise.h"
#include "core/language/composites/products.h"
#include "core/language/composites/views.h"

namespace gradwire::language {
namespace {

// How many terms the next pair is chosen from, which keeps the search linear in their number.
constexpr int kCandidates = 8;

// A tensor whose axes have distinct labels, and those labels' full sizes.
struct Term {
  Tensor tensor;
  Labels labels;

  bool Has(char label) const { return absl::StrContains(labels, label); }
};

// The part of x where the axes of each label have equal coordinates.
Term Diagonal(Tensor x, Labels labels) {
  for (int second = Count(labels) - 1; second > 0; --second) {
    const auto first = static_cast<int>(labels.find(labels[second]));
    if (first == second) continue;
    const Tensor adjacent = MoveAxis(x, {second}, {first + 1});
    Shape shape = x.shape();
    shape.erase(shape.begin() + second);
    Shape merged = shape;
    merged[first] *= shape[first];
    Window window = WholeWindow(Count(shape));
    window.steps[first] = shape[first] + 1;
    x = x.With(Slice(Reshape(adjacent.value, merged), window, shape));
    labels.erase(second, 1);
  }
  return {x, labels};
}

class Contraction {
 public:
  Contraction(const Equation& equation, absl::Span<const Tensor> operands) : equation_(equation) {
    const ElementType type = CommonType(operands);
    for (const char label : equation.output) ++uses_[label];
    for (size_t i = 0; i < operands.size(); ++i) {
      Put(WithoutBroadcastAxes(Diagonal(Convert(operands[i], type), equation.inputs[i])));
    }
  }

  Tensor Run() && {
    // A sum over one operand's own labels comes first, since it can only make the work less.
    for (size_t i = 0; i < terms_.size(); ++i) Put(SumOverUnused(Take(0)));
    while (terms_.size() > 1) {
      const auto [first, second] = CheapestPair();
      const Term b = Take(second);
      const Term a = Take(first);
      Put(Contract(a, b));
    }
    return Arranged(terms_[0], equation_.output);
  }

 private:
  void Put(Term term) {
    for (const char label : term.labels) ++uses_[label];
    terms_.push_back(std::move(term));
  }

  Term Take(int position) {
    Term term = std::move(terms_[position]);
    terms_.erase(terms_.begin() + position);
    for (const char label : term.labels) --uses_[label];
    return term;
  }

  Shape SizesOf(const Labels& labels) const {
    Shape sizes;
    for (const char label : labels) sizes.push_back(equation_.sizes.at(label));
    return sizes;
  }
  int64_t CountOf(const Labels& labels) const { return ElementCount(SizesOf(labels)); }

  Term WithoutBroadcastAxes(const Term& term) const {
    Labels full;
    for (int axis = 0; axis < Count(term.labels); ++axis) {
      const char label = term.labels[axis];
      if (term.tensor.shape()[axis] == equation_.sizes.at(label)) full += label;
    }
    return {Reshape(term.tensor, SizesOf(full)), full};
  }

  // With its axes in the order of `labels`, and one of size 1 for each label that it lacks.
  Tensor Arranged(const Term& term, const Labels& labels) const {
    Dims permutation;
    Shape shape;
    for (const char label : labels) {
      if (term.Has(label)) permutation.push_back(static_cast<int64_t>(term.labels.find(label)));
      shape.push_back(term.Has(label) ? equation_.sizes.at(label) : 1);
    }
    return Reshape(Transpose(term.tensor, permutation), shape);
  }

  // Of a term that has been taken. Unlike Sum, this keeps the type of integers and bools.
  Term SumOverUnused(const Term& term) const {
    Labels kept;
    Dims summed;
    for (int axis = 0; axis < Count(term.labels); ++axis) {
      if (uses_.at(term.labels[axis]) > 0) {
        kept += term.labels[axis];
      } else {
        summed.push_back(axis);
      }
    }
    const Combiner combiner = term.tensor.dtype == DType::kBool ? Combiner::kMax : Combiner::kSum;
    const Value total = Reduce(combiner, term.tensor.value, summed);
    return {Wrapped(term.tensor, Reshape(total, SizesOf(kept))), kept};
  }

  // How many more elements there are once two terms are contracted.
  double Growth(const Term& a, const Term& b) const {
    double count = 1;
    const auto keep = [&](char label) { count *= static_cast<double>(equation_.sizes.at(label)); };
    for (const char label : a.labels) {
      if (!b.Has(label) || uses_.at(label) > 2) keep(label);
    }
    for (const char label : b.labels) {
      if (!a.Has(label)) keep(label);
    }
    return count - static_cast<double>(a.tensor.element_count() + b.tensor.element_count());
  }

  std::pair<int, int> CheapestPair() const {
    std::pair best{0, 1};
    double least = std::numeric_limits<double>::infinity();
    for (int second = 1; second < std::min(Count(terms_), kCandidates); ++second) {
      for (int first = 0; first < second; ++first) {
        const double growth = Growth(terms_[first], terms_[second]);
        if (growth >= least) continue;
        least = growth;
        best = {first, second};
      }
    }
    return best;
  }

  // Of two terms that have been taken.
  Term Contract(const Term& a, const Term& b) const {
    Labels batch;
    Labels rows;
    Labels inner;
    Labels columns;
    for (const char label : a.labels) {
      Labels& shared = uses_.at(label) > 0 ? batch : inner;
      (b.Has(label) ? shared : rows) += label;
    }
    for (const char label : b.labels) {
      if (!a.Has(label)) columns += label;
    }
    const Labels kept = batch + rows + columns;
    // With nothing to reuse, a product and a sum do as well as a matmul, and they fuse.
    if (inner.empty() || kept == batch) {
      const Labels all = kept + inner;
      return SumOverUnused(
          {Binary(Elementwise::kMultiply, Arranged(a, all), Arranged(b, all)), all});
    }
    const auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
      return Reshape(Arranged(term, batch + down + across),
                     {CountOf(batch), CountOf(down), CountOf(across)});
    };
    const Tensor left = matrices(a, rows, inner);
    return {Reshape(Matmul(left, matrices(b, inner, columns)), SizesOf(kept)), kept};
  }

  const Equation& equation_;
  std::deque<Term> terms_;
  std::map<char, int64_t> uses_;  // By the output and by `terms_`.
};

}  // namespace

Tensor Einsum(absl::string_view subscripts, absl::Span<const Tensor> operands) {
  const Equation equation = Equation::Parse(subscripts, operands);
  return Contraction(equation, operands).Run();
}

}  // namespace gradwire::language

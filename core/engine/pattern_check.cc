#include "core/engine/pattern_check.h"

#include <cmath>
#include <limits>

#include "core/base/math.h"
#include "core/engine/jacobian_compression.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

using enum Elementwise;

// One can miss by chance.
constexpr int kQuickProbeCount = 2;
// A round misses an entry if its line draws the same one of eight scales as another.
constexpr int kRoundCount = 6;

Value IsFinite(Value x) { return Apply(kLess, Apply(kAbs, x), INFINITY); }

// What each line is scaled by in the quick probe, or the thorough round, with this number.
Value Scales(const PatternChecker& checker, Value number, const Shape& lines) {
  const Value draws =
      Uniform(BroadcastTo(number, lines), Iota(number.graph(), lines), checker.dtype);
  if (checker.check == PatternCheck::kQuick) return 1 + draws;
  Value scales = FullLike(draws, 1);
  int eighths = 0;
  for (const double scale : {-1.0, 0.5, -0.5, 0.25, -0.25, 0.125, -0.125}) {
    scales = Select(Apply(kLess, draws, ++eighths / 8.0), scales, FullLike(draws, scale));
  }
  return scales;
}

// Of the probes' derivatives with what the entries predict. Both methods give a verdict for each
// crossing.
class Comparison {
 public:
  Comparison(const PatternChecker& checker, Value derivatives, Value entries,
             absl::Span<const Value> tables)
      : checker_(checker),
        graph_(entries.graph()),
        derivatives_(derivatives),
        entries_(entries),
        colors_(tables[Compression::kColors]),
        lines_(tables[by_columns() ? Compression::kColumns : Compression::kRows]),
        crossings_(tables[by_columns() ? Compression::kRows : Compression::kColumns]) {}

  Value Quick() const {
    const Value sizes = Totals(Apply(kAbs, entries_));
    Value agrees = IsFinite(sizes);
    for (int probe = 0; probe < kQuickProbeCount; ++probe) {
      const Value truth = Reshape(Derivatives(checker_.color_count + probe, 1), sizes.shape());
      const Value error = Apply(kAbs, truth - Totals(entries_ * ScalesOfEntries(probe)));
      agrees = Apply(kAnd, agrees, Apply(kLessEqual, error, 1024 * checker_.rounding * sizes));
    }
    return agrees;
  }

  // A cell is one crossing of one color's derivative.
  Value Thorough() const {
    const int64_t color_count = checker_.color_count;
    const Shape shape = {color_count, crossing_count()};
    const Value cells =
        Gather(colors_, lines_) * Int64Scalar(graph_, crossing_count()) + crossings_;
    const auto by_cell = [&](Value terms) { return Sums(ElementCount(shape), cells, terms); };

    // Only a Hessian's entries share cells. Those were read from their mirror images, whose
    // rounding errors are others, and may be as large as any in the matrix.
    const Value is_shared = Apply(kLess, 1, by_cell(FullLike(entries_, 1)));
    const Value own = Gather(Reshape(Derivatives(0, color_count), is_shared.shape()), cells);
    const Value terms = Select(Gather(is_shared, cells), entries_, own);
    const Value sizes = Totals(Select(IsFinite(terms), Apply(kAbs, terms), FullLike(terms, 0)));
    const Value largest = Reduce(Combiner::kMax, sizes, {0});
    const Value tolerance =
        128 * checker_.rounding * Select(Reshape(is_shared, shape), largest, sizes) + Underflow();
    // A matmul spreads an infinity along its row, as NaN.
    const Value excuses_nan = Apply(kNot, IsFinite(Totals(terms)));

    Value agrees = Full(graph_, {DType::kBool, {}}, 1.0);
    for (int round = 0; round < kRoundCount; ++round) {
      const Value truth = Derivatives((1 + round) * color_count, color_count);
      const Value error = truth - Reshape(by_cell(terms * ScalesOfEntries(round)), shape);
      const Value is_excused = Apply(kAnd, excuses_nan, Apply(kNotEqual, error, error));
      const Value is_close = Apply(kLessEqual, Apply(kAbs, error), tolerance);
      agrees = Apply(kAnd, agrees, Apply(kOr, is_close, is_excused));
    }
    return Reshape(Reduce(Combiner::kMin, agrees, {0}), {crossing_count()});
  }

 private:
  bool by_columns() const { return checker_.side == sparsity::Side::kColumns; }
  int64_t crossing_count() const { return derivatives_.shape()[1]; }

  // Below this, a power of two doesn't scale exactly.
  double Underflow() const {
    return checker_.dtype == DType::kFloat64 ? std::numeric_limits<double>::min()
                                             : std::numeric_limits<float>::min();
  }

  Value Derivatives(int64_t first, int64_t count) const {
    return Slice(derivatives_, {{first, 0}, {1, 1}}, {count, crossing_count()});
  }

  Value ScalesOfEntries(int number) const {
    return Gather(Scales(checker_, Int64Scalar(graph_, number), colors_.shape()), lines_);
  }

  Value Sums(int64_t count, Value places, Value terms) const {
    return Scatter(Combiner::kSum, Full(graph_, {terms.dtype(), {count}}, 0.0), places, terms);
  }

  Value Totals(Value terms) const { return Sums(crossing_count(), crossings_, terms); }

  const PatternChecker& checker_;
  Graph& graph_;
  const Value derivatives_;
  const Value entries_;
  const Value colors_;     // Of each line.
  const Value lines_;      // Of each entry.
  const Value crossings_;  // Of each entry.
};

}  // namespace

int64_t PatternChecker::ProbeCount() const {
  if (check == PatternCheck::kNone) return 0;
  return check == PatternCheck::kQuick ? kQuickProbeCount : kRoundCount * color_count;
}

Value PatternChecker::Probe(Value number, absl::Span<const Value> tables) const {
  const Value colors = tables[Compression::kColors];
  if (check == PatternCheck::kQuick) return Scales(*this, number, colors.shape());
  const Value count = Int64Scalar(number.graph(), color_count);
  const Value scales = Scales(*this, Apply(kFloorDivide, number, count), colors.shape());
  return Select(Apply(kEqual, colors, Apply(kModulo, number, count)), scales, FullLike(scales, 0));
}

Value PatternChecker::FirstMismatch(Value derivatives, Value entries,
                                    absl::Span<const Value> tables) const {
  const Comparison comparison(*this, derivatives, entries, tables);
  const Value agrees = check == PatternCheck::kQuick ? comparison.Quick() : comparison.Thorough();
  const Value none = Int64Scalar(entries.graph(), agrees.element_count());
  const Value failing = Select(agrees, none, Iota(entries.graph(), agrees.shape()));
  return Apply(kMinimum, Reduce(Combiner::kMin, failing, {0}), none);
}

// In float64 it leaves room to spare.
double RoundingOf(Value result) {
  const std::vector<bool> live = LiveNodes(result.graph(), {result});
  for (NodeId id = 0; id < Count(live); ++id) {
    const DType dtype = result.graph().node(id).type.dtype;
    if (live[id] && ComputeType(dtype) == DType::kFloat32) return 0x1p-23;
  }
  return 0x1p-43;
}

}  // namespace gradwire

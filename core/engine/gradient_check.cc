#include "core/engine/gradient_check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/autodiff/batch.h"
#include "core/autodiff/widen.h"
#include "core/base/status.h"
#include "core/engine/backward_pass.h"
#include "core/engine/errors.h"
#include "core/engine/unrolled_call.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

using enum Elementwise;

constexpr int kDirectionCount = 3;
// Along each direction, in steps. The outer two show how far the inner two can be trusted.
constexpr std::array kOffsets = {-2.0, -1.0, 1.0, 2.0};
constexpr int kOffsetCount = static_cast<int>(kOffsets.size());
constexpr int kPointCount = kDirectionCount * kOffsetCount;

// `slopes` has the gradient along each direction, and `values` the function at each point.
TensorCheck Compare(absl::Span<const double> slopes, absl::Span<const double> values,
                    const CheckOptions& options) {
  constexpr double kRounding = 16 * std::numeric_limits<double>::epsilon();
  double gap = 0;
  double doubt = 0;
  double size = 0;
  for (size_t i = 0; i < slopes.size(); ++i) {
    const absl::Span<const double> f = values.subspan(i * kOffsetCount, kOffsetCount);
    const double span = 2 * options.step;
    const double inner = (f[2] - f[1]) / span;
    const double outer = (f[3] - f[0]) / (2 * span);
    const double bend = ((f[3] - f[2]) - (f[1] - f[0])) / span;  // At a kink, half its jump.
    const double rounding = kRounding * (std::abs(f[1]) + std::abs(f[2])) / span;
    gap = std::hypot(gap, slopes[i] - inner);
    doubt = std::hypot(doubt, 1.5 * (std::abs(bend) + std::abs(outer - inner)) + rounding);
    size = std::hypot(size, std::max(std::abs(slopes[i]), std::abs(inner)));
  }
  if (!std::isfinite(gap + doubt)) return {.error = NAN, .uncertainty = NAN};
  if (size == 0) return {.passed = true};
  const double error = std::max(gap - doubt, 0.0) / size;
  return {.error = error, .uncertainty = doubt / size, .passed = error <= options.tolerance};
}

// The sum of a[i] * b over all of b's axes, for each i.
Value DotEach(Value a, Value b) {
  Dims axes(b.rank());
  std::iota(axes.begin(), axes.end(), 1);
  return Reshape(Reduce(Combiner::kSum, a * b, axes), {a.shape()[0]});
}

// A tensor that the call differentiates by.
struct Subject {
  std::string name;
  std::vector<Value> inputs;  // One for each name that the graph reads it under.
  Value gradient;
  Value directions;  // In float64, with a first axis of directions.
};

// One plan gives all the gradients along the directions. Another gives the function at all the
// points around one tensor, which an argument picks: so neither plans nor memory grow with the
// square of the number of tensors. Its methods may throw GraphError.
class Checker {
 public:
  Checker(Engine& engine, const BoundCall& bound, UnrolledCall unrolled,
          const CheckOptions& options, CallStats& stats)
      : engine_(engine),
        bound_(bound),
        unrolled_(std::move(unrolled)),
        options_(options),
        stats_(stats),
        seed_(SeedOf(bound.call)) {}

  absl::StatusOr<GradientCheck> Run(absl::FunctionRef<absl::Status()> check_wanted) && {
    GW_RETURN_IF_ERROR(FindSubjects());
    // Which subject moves, and the step.
    const Value numbers =
        unrolled_.AddInput({DType::kFloat64, {2}}, {.kind = Source::Kind::kDoubleNumbers});
    const Value values = ValuesAtPoints({.doubles = numbers});
    GW_ASSIGN_OR_RETURN(const auto slopes_plan, Load(Slopes()));
    GW_ASSIGN_OR_RETURN(const auto values_plan, Load(values));

    GradientCheck check;
    if (unrolled_.draws_random_numbers()) check.seed = seed_;
    GW_ASSIGN_OR_RETURN(const std::vector<double> slopes, Execute(*slopes_plan, 0));
    for (size_t i = 0; i < subjects_.size(); ++i) {
      GW_RETURN_IF_ERROR(check_wanted());
      GW_ASSIGN_OR_RETURN(const std::vector<double> found, Execute(*values_plan, i));
      const auto own = absl::MakeConstSpan(slopes).subspan(i * kDirectionCount, kDirectionCount);
      check.tensors.emplace_back(Compare(own, found, options_)).name = subjects_[i].name;
    }
    return check;
  }

 private:
  Graph& graph() const { return unrolled_.graph(); }

  absl::Status FindSubjects() {
    GW_ASSIGN_OR_RETURN(const CallGradients gradients, Differentiate(bound_, unrolled_));
    absl::flat_hash_map<TensorId, int> positions;
    for (const auto& [name, input] : unrolled_.trace().inputs) {
      const auto found = gradients.as_swept.find(IdOf(unrolled_.SourceOf(input)));
      if (found == gradients.as_swept.end()) continue;
      const auto [position, is_new] = positions.try_emplace(found->first, Count(subjects_));
      if (is_new) {
        const Value zeros = Full(graph(), {DType::kFloat64, input.shape()}, 0.0);
        subjects_.push_back({.name = name,
                             .gradient = found->second.value_or(zeros),
                             .directions = Directions(input, position->second)});
      }
      subjects_[position->second].inputs.push_back(input);
    }
    if (!subjects_.empty()) return absl::OkStatus();
    return InvalidRequest(
        "nothing to check: the graph reads no tensor that the call differentiates by");
  }

  // No element is near 0, so that each of the gradient's counts.
  Value Directions(Value input, int64_t key) const {
    const Value keys = Full(graph(), {DType::kInt64, {}}, Scalar::OfInteger(~key));
    const Value counters = Iota(graph(), Batched(input.shape(), kDirectionCount));
    const Value draws = Uniform(keys, counters, DType::kFloat64);
    const Value size = Apply(kAbs, Cast(input, DType::kFloat64));
    const Value scale =
        Select(Apply(kLess, size, INFINITY), Apply(kMaximum, size, 1), FullLike(size, 1));
    return Select(Apply(kLess, draws, 0.5), draws - 1, draws) * scale;
  }

  Value Slopes() const {
    std::vector<Value> slopes;
    slopes.reserve(subjects_.size());
    for (const Subject& subject : subjects_) slopes.push_back(subject.gradient);
    slopes = Widen(slopes);
    std::vector<Window> windows;
    for (int64_t i = 0; i < Count(slopes); ++i) {
      slopes[i] = DotEach(subjects_[i].directions, slopes[i]);
      windows.push_back({.starts = {i * kDirectionCount}, .steps = {1}});
    }
    return Assemble({std::ssize(slopes) * kDirectionCount}, slopes, std::move(windows));
  }

  // The output, or its product with the cotangent, by direction and then by offset.
  Value ValuesAtPoints(const NumberInputs& numbers) {
    const Value steps =
        graph().AddLiteral(HostTensor::FromDoubles({DType::kFloat64, {kOffsetCount}}, kOffsets)) *
        numbers.Get(1, DType::kFloat64);
    Replacements moved;
    for (int i = 0; i < Count(subjects_); ++i) {
      const Shape& shape = subjects_[i].inputs[0].shape();
      const Value is_picked = Apply(kEqual, numbers.Get(0, DType::kFloat64), i);
      const Value moves =
          Reshape(Select(is_picked, steps, FullLike(steps, 0)), {kOffsetCount, 1}) *
          Reshape(subjects_[i].directions, {kDirectionCount, 1, ElementCount(shape)});
      for (const Value input : subjects_[i].inputs) {
        const Value wide = Cast(input, DType::kFloat64);
        moved.emplace(wide.id(), wide + Reshape(moves, Batched(shape, kPointCount)));
      }
    }

    const BackwardPass& backward = *bound_.call.backward;
    const Value output = Widen({unrolled_.variable(backward.output)})[0];
    const Value cotangent =
        backward.cotangent
            ? unrolled_.AddInput(backward.cotangent->type, {.kind = Source::Kind::kCotangent})
            : FullLike(output, 1);
    return DotEach(Batch({output}, std::move(moved), kPointCount)[0],
                   Cast(cotangent, DType::kFloat64));
  }

  absl::StatusOr<std::unique_ptr<Executable>> Load(Value output) const {
    return engine_.Load(graph(), {output}, engine_.device().compile_options(),
                        bound_.call.arithmetic, stats_);
  }

  absl::StatusOr<std::vector<double>> Execute(Executable& executable, size_t subject) const {
    const std::array numbers = {static_cast<double>(subject), options_.step};
    std::vector<Argument> arguments;
    for (const Source& source : unrolled_.sources()) {
      const bool is_own = source.kind == Source::Kind::kDoubleNumbers;
      arguments.push_back(is_own ? Argument(BytesOf(numbers)) : ArgumentAt(bound_, source, seed_));
    }
    const auto results = executable.Run(arguments, {Residence::kHost}, stats_);
    if (!results.ok()) return DeviceFailure(results.status());
    const auto& bytes = std::get<std::string>(results->front());
    const TensorType type = {DType::kFloat64, {std::ssize(bytes) / SizeBytes(DType::kFloat64)}};
    return HostTensor{type, bytes}.ToDoubles();
  }

  Engine& engine_;
  const BoundCall& bound_;
  UnrolledCall unrolled_;
  const CheckOptions& options_;
  CallStats& stats_;
  const int64_t seed_;
  std::vector<Subject> subjects_;
};

}  // namespace

absl::StatusOr<GradientCheck> CheckGradients(Engine& engine, Call call, const CheckOptions& options,
                                             absl::FunctionRef<absl::Status()> check_wanted,
                                             CallStats& stats) {
  GW_RETURN_IF_ERROR(CheckFiniteAndNotNegative("the step", options.step));
  GW_RETURN_IF_ERROR(CheckFiniteAndNotNegative("the tolerance", options.tolerance));
  if (call.direction || call.backward->per_example) {
    return InvalidRequest("a check cannot have a direction or per_example");
  }
  call.updates.clear();
  for (GradientTarget& target : call.backward->targets) target.into = nullptr;

  Transaction uncommitted;
  GW_ASSIGN_OR_RETURN(const BoundCall bound, BoundCall::Create(call, uncommitted));
  GW_ASSIGN_OR_RETURN(CallScope names, ResolveNames(bound));
  GW_ASSIGN_OR_RETURN(
      UnrolledCall unrolled,
      UnrolledCall::Create(call, std::move(names), {std::string(call.backward->output)}));
  return CatchErrors([&] {
    return Checker(engine, bound, std::move(unrolled), options, stats).Run(check_wanted);
  });
}

}  // namespace gradwire

#include "core/language/composites/creation.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/language/composites/elementwise.h"
#include "core/language/composites/views.h"
#include "core/language/error.h"

namespace gradwire::language {
namespace {

using enum Elementwise;

Tensor Progression(Graph& graph, int64_t count, double start, double step) {
  CheckShape({count});
  return WeakFloat(Cast(Iota(graph, {count}), DType::kFloat64) * step + start);
}

Tensor Drawn(Value value, std::optional<DType> dtype) {
  return Convert({value, value.dtype()}, TypeOr(dtype, kWeakFloat));
}

}  // namespace

Tensor Filled(const Shape& shape, const Tensor& value, ElementType type) {
  const Tensor element = type.weak ? Convert(value, type) : AsType(value, type.dtype);
  const Node& node = element.value.node();
  if (node.op != Op::kFull || element.rank() > 0) return BroadcastTo(element, shape);
  CheckShape(shape);
  return element.With(Full(value.graph(), {node.type.dtype, shape}, node.scalar));
}

Tensor FloatArray(Graph& graph, const Shape& shape, absl::Span<const double> values) {
  return WeakFloat(graph.AddLiteral(HostTensor::FromDoubles({DType::kFloat64, shape}, values)));
}

Tensor IntegerArray(Graph& graph, const Shape& shape, absl::Span<const int64_t> values) {
  // Indexing recognises a count from 0, so `range(n)` is as good an index as `arange(n)`.
  int64_t next = 0;
  const bool counts =
      std::all_of(values.begin(), values.end(), [&](int64_t value) { return value == next++; });
  const Value array =
      counts ? Iota(graph, shape)
             : graph.AddLiteral(HostTensor::FromIntegers({DType::kInt64, shape}, values));
  return {array, DType::kInt64, true};
}

int64_t RangeSize(int64_t start, int64_t stop, int64_t step) {
  if (step == 0) Fail("expected a step other than 0");
  if (step > 0 ? start >= stop : start <= stop) return 0;
  // Unsigned, because the distance between two int64 values may not fit one.
  const auto distance =
      static_cast<uint64_t>(std::max(start, stop)) - static_cast<uint64_t>(std::min(start, stop));
  const uint64_t stride = step > 0 ? step : -static_cast<uint64_t>(step);
  return static_cast<int64_t>(
      std::min<uint64_t>((distance - 1) / stride + 1, std::numeric_limits<int64_t>::max()));
}

Tensor Arange(Graph& graph, int64_t start, int64_t stop, int64_t step) {
  const Shape shape = {RangeSize(start, stop, step)};
  CheckShape(shape);
  Value values = Iota(graph, shape);
  if (step != 1) values = values * Integer(graph, step);
  if (start != 0) values = values + Integer(graph, start);
  return {values, DType::kInt64, true};
}

Tensor Arange(Graph& graph, double start, double stop, double step) {
  if (step == 0) Fail("expected a step other than 0");
  const double count = std::ceil((stop - start) / step);
  if (std::isnan(count) || count > static_cast<double>(kMaxElements)) {
    Fail("expected at most ", kMaxElements, " elements, found ", count);
  }
  return Progression(graph, static_cast<int64_t>(std::max(count, 0.0)), start, step);
}

Tensor Linspace(Graph& graph, double start, double stop, int64_t count, bool endpoint) {
  CheckShape({count});
  const int64_t intervals = std::max<int64_t>(endpoint ? count - 1 : count, 1);
  const Tensor points =
      Progression(graph, count, start, (stop - start) / static_cast<double>(intervals));
  const Value at_stop = Apply(kEqual, Iota(graph, {count}), Integer(graph, intervals));
  return points.With(Select(at_stop, FullLike(points.value, stop), points.value));
}

Value DiagonalNumbers(Graph& graph, int64_t rows, int64_t columns) {
  CheckShape({rows, columns});
  return Iota(graph, {1, columns}) - Iota(graph, {rows, 1});
}

Tensor Eye(Graph& graph, int64_t rows, int64_t columns, int64_t k, ElementType type) {
  const Value ones = Apply(kEqual, DiagonalNumbers(graph, rows, columns), Integer(graph, k));
  return Convert({ones, DType::kBool}, type);
}

Value RandomSource::Draw(const Shape& shape, std::optional<DType> dtype) {
  if (dtype && !IsFloat(*dtype)) Fail("expected a float dtype, found ", DTypeName(*dtype));
  CheckShape(shape);
  if (!seed_) seed_ = graph_.AddInput({DType::kInt64, {}});
  const Value counters = Iota(graph_, shape) + Integer(graph_, next_stream_++ * kMaxElements);
  return gradwire::Uniform(BroadcastTo(*seed_, shape), counters,
                           dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32);
}

Tensor RandomSource::Uniform(const Shape& shape, std::optional<DType> dtype) {
  const Value draws = Draw(shape, dtype);
  if (dtype != DType::kFloat16 && dtype != DType::kBFloat16) return Drawn(draws, dtype);
  // Rounding to the nearest would give 1.
  const double levels = dtype == DType::kFloat16 ? 0x1p11 : 0x1p8;
  return Drawn(Apply(kFloor, draws * levels) / levels, dtype);
}

// Box and Muller's transform. The devices' functions differ in their last bits, which rounding from
// float64 takes away.
Tensor RandomSource::Normal(const Shape& shape, std::optional<DType> dtype) {
  const Value first = Draw(shape, dtype);
  const Value radius = Apply(kSqrt, -2 * Apply(kLog1p, -Cast(first, DType::kFloat64)));
  const Value angle = 2 * std::numbers::pi * Cast(Draw(shape, dtype), DType::kFloat64);
  return Drawn(Cast(radius * Apply(kCos, angle), first.dtype()), dtype);
}

Tensor RandomSource::Dropout(const Tensor& x, const Tensor& rate) {
  const std::optional<double> literal = LiteralValue(rate);
  if (literal && (std::isnan(*literal) || *literal < 0 || *literal > 1)) {
    Fail("expected a rate from 0 to 1, found ", *literal);
  }
  const Tensor real = ToFloat(x);
  const Tensor kept = Binary(kLessEqual, BroadcastTo(rate, x.shape()),
                             {Draw(x.shape(), std::nullopt), DType::kFloat32});
  if (literal == 0) return real;
  const Tensor share = Binary(kSubtract, Number(graph_, 1.0), rate);
  return Where(kept, Binary(kDivide, real, Convert(share, TypeOf(real))), Number(graph_, 0.0));
}

}  // namespace gradwire::language

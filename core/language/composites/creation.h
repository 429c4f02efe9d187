// Tensors made from nothing. Without a dtype they are weak.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/types/span.h"
#include "core/language/composites/tensor.h"

namespace gradwire::language {

// `value` is broadcast to `shape`.
Tensor Filled(const Shape& shape, const Tensor& value, ElementType type);
// Row-major values, one for each element.
Tensor FloatArray(Graph& graph, const Shape& shape, absl::Span<const double> values);
Tensor IntegerArray(Graph& graph, const Shape& shape, absl::Span<const int64_t> values);
Tensor Arange(Graph& graph, int64_t start, int64_t stop, int64_t step);
Tensor Arange(Graph& graph, double start, double stop, double step);
Tensor Linspace(Graph& graph, double start, double stop, int64_t count, bool endpoint);
Tensor Eye(Graph& graph, int64_t rows, int64_t columns, int64_t k, ElementType type);

// How many of start, start + step, ... come before `stop`, or the largest int64 if that is fewer.
int64_t RangeSize(int64_t start, int64_t stop, int64_t step);
// The column less the row, for each element of a matrix.
Value DiagonalNumbers(Graph& graph, int64_t rows, int64_t columns);

// Draws from a seed that becomes an input of the graph at the first draw. Each draw has a stream of
// its own, numbered in order, so that a seed gives the same numbers on every device.
class RandomSource {
 public:
  explicit RandomSource(Graph& graph) : graph_(graph) {}

  const std::optional<Value>& seed() const { return seed_; }

  Tensor Uniform(const Shape& shape, std::optional<DType> dtype);
  Tensor Normal(const Shape& shape, std::optional<DType> dtype);
  // Zeroes each element with probability `rate`, and scales the others to keep the mean.
  Tensor Dropout(const Tensor& x, const Tensor& rate);

 private:
  // In [0, 1): float64 if `dtype` is, and float32 otherwise.
  Value Draw(const Shape& shape, std::optional<DType> dtype);

  Graph& graph_;
  std::optional<Value> seed_;
  int64_t next_stream_ = 0;
};

}  // namespace gradwire::language

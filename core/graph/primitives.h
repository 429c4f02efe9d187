// Adds primitives to a graph. Nothing here promotes types or explains a user's mistake: callers
// check first, and a broken precondition throws an INTERNAL GraphError. Axes are never negative.
// Only Cast, the views and Gather's table take types other than compute types.
#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "core/graph/graph.h"

namespace gradwire {

// Sources.
Value Full(Graph& graph, TensorType type, Scalar value);
Value Full(Graph& graph, TensorType type, double value);
Value FullLike(Value like, double value);
Value Int64Scalar(Graph& graph, int64_t value);
// 0, 1, 2, ... in row-major order, as int64.
Value Iota(Graph& graph, const Shape& shape);

// Elementwise, with NumPy's broadcasting. Not for kCast, kCheckIndex or kUniform.
Value Apply(Elementwise op, absl::Span<const Value> operands);
Value Cast(Value x, DType dtype);
Value Select(Value condition, Value if_true, Value if_false);
// An int64 `index` into an axis of `size` >= 1, checked at run time and made non-negative.
Value CheckIndex(Value index, int64_t size, std::string place);
Value Uniform(Value key, Value counter, DType dtype);

// Views: they cost no memory of their own.
Value BroadcastTo(Value x, const Shape& shape);
Value Reshape(Value x, const Shape& shape);
// Axis i of the result is axis permutation[i] of x.
Value Transpose(Value x, const Dims& permutation);
// result[i] = x[starts + i * steps], for each i within `shape`.
Value Slice(Value x, Window window, const Shape& shape);

// Zeros of `shape`, to which each piece is added at its window: the transpose of Slice, and so also
// concatenation and padding. There is at least one piece. Bool pieces must not overlap.
Value Assemble(const Shape& shape, absl::Span<const Value> pieces, std::vector<Window> windows);

// Over distinct `axes`, which stay in the result with size 1. With no elements it gives the
// combiner's identity. Bools take only kMax and kMin.
Value Reduce(Combiner combiner, Value x, Dims axes);

// result[i..., j...] = table[index[i...], j...]. `index` is int64 and known to be in range, through
// CheckIndex or by construction.
Value Gather(Value table, Value index);
// `base`, with updates[i..., j...] combined into [index[i...], j...]. `index` is as in Gather, and
// may repeat. Not for bools or kProduct.
Value Scatter(Combiner combiner, Value base, Value index, Value updates);

// [batch..., m, k] by [batch..., k, n], of one float type and with equal batch axes.
Value Matmul(Value a, Value b);

// Shorthand. A number takes the other operand's dtype.
Value operator-(Value x);
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator+(Value a, double b);
Value operator-(Value a, double b);
Value operator*(Value a, double b);
Value operator/(Value a, double b);
Value operator+(double a, Value b);
Value operator-(double a, Value b);
Value operator*(double a, Value b);
Value operator/(double a, Value b);

inline Value Apply(Elementwise op, Value x) { return Apply(op, absl::MakeConstSpan(&x, 1)); }
inline Value Apply(Elementwise op, Value a, Value b) { return Apply(op, {a, b}); }
inline Value Apply(Elementwise op, Value a, double b) { return Apply(op, a, FullLike(a, b)); }
inline Value Apply(Elementwise op, double a, Value b) { return Apply(op, FullLike(b, a), b); }

}  // namespace gradwire

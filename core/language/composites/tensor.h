// Tensors as a program sees them, and the rules for their types. The files of this folder build
// NumPy's functions from primitives. They know nothing of syntax, and report mistakes with Fail.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "absl/types/span.h"
#include "core/graph/primitives.h"

namespace gradwire::language {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Tensor {
  // Of ComputeType(dtype), except that a weak float is held in float64.
  Value value;
  DType dtype = DType::kFloat32;
  // Made from literals alone, and so ready to take the type of a float tensor that it meets.
  bool weak = false;

  Graph& graph() const { return value.graph(); }
  const Shape& shape() const { return value.shape(); }
  int rank() const { return value.rank(); }
  int64_t element_count() const { return value.element_count(); }
  // Another tensor of this type.
  Tensor With(Value other) const { return {other, dtype, weak}; }
};

struct ElementType {
  DType dtype = DType::kFloat32;
  bool weak = false;

  // What a Tensor's value has.
  DType held() const { return weak && IsFloat(dtype) ? DType::kFloat64 : ComputeType(dtype); }
};

inline constexpr ElementType kWeakFloat{DType::kFloat32, true};
inline constexpr ElementType kWeakInteger{DType::kInt64, true};
inline constexpr ElementType kWeakBool{DType::kBool, true};

inline ElementType TypeOf(const Tensor& x) { return {x.dtype, x.weak}; }
// `dtype` where one was asked for.
ElementType TypeOr(std::optional<DType> dtype, ElementType otherwise);

// From and to values that have a tensor's own dtype, such as inputs and outputs.
Tensor FromStored(Value stored);
Value ToStored(const Tensor& x);
// A float64 value that takes the type of the float tensor that it meets.
inline Tensor WeakFloat(Value value) { return {value, DType::kFloat32, true}; }

// Literals.
Tensor Number(Graph& graph, double value);
Tensor Number(Graph& graph, int64_t value);
Tensor Number(Graph& graph, bool value);
// The value of a literal, and nothing for any other tensor.
std::optional<double> LiteralValue(const Tensor& x);

// Rounds to no narrower float than the compute type. AsType, which a program asks for, does.
Tensor Convert(const Tensor& x, ElementType type);
Tensor AsType(const Tensor& x, DType dtype);
// Integers and bools become float32.
Tensor ToFloat(const Tensor& x);
// Bools become int64.
Tensor ToArithmetic(const Tensor& x);
// Bools and all integers become int64, as they do in a sum.
Tensor Widened(const Tensor& x);
// Whether each element is not zero.
Value Truth(const Tensor& x);
// `like`'s type with the result of integer arithmetic, which wraps where that type is uint8.
Tensor Wrapped(const Tensor& like, Value result);

// The type that operands are converted to when they meet. There is at least one.
ElementType CommonType(absl::Span<const Tensor> operands);
// The type of `base` once `values` are written into it: its own, unless it is weak or can't hold
// their kind of number.
ElementType TypeAfterWriting(const Tensor& base, const Tensor& values);

// The shape that operands broadcast to.
Shape CommonShape(absl::Span<const Tensor> operands);
void CheckShape(const Shape& shape);
// Makes an axis non-negative, after checking it.
int CheckAxis(int64_t axis, int rank);
// The same for distinct axes, which keep their order.
Dims CheckAxes(const Dims& axes, int rank);
// 0, 1, ..., rank - 1.
Dims AllAxes(int rank);
// The sizes of the last `count` axes.
Shape LastSizes(const Shape& shape, int count);
// One shape after another.
Shape Joined(absl::Span<const Shape> parts);

// An int64 or other integer constant of rank 0.
Value Integer(Graph& graph, int64_t value, DType dtype = DType::kInt64);
// The coordinate along `axis`, shaped to broadcast against `shape`.
Value Coordinates(Graph& graph, const Shape& shape, int axis);

}  // namespace gradwire::language

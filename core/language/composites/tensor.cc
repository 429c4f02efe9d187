#include "core/language/composites/tensor.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "core/language/error.h"

namespace gradwire::language {
namespace {

bool IsLiteral(const Tensor& x) {
  return x.weak && x.rank() == 0 && x.value.node().op == Op::kFull;
}

bool Holds(DType dtype, int64_t value) {
  if (dtype == DType::kUInt8) return std::in_range<uint8_t>(value);
  if (dtype == DType::kInt32) return std::in_range<int32_t>(value);
  return dtype == DType::kInt64;
}

DType Wider(DType a, DType b) {
  const auto [narrower, wider] = std::minmax(a, b);
  return narrower == DType::kFloat16 && wider == DType::kBFloat16 ? DType::kFloat32 : wider;
}

// A constant is made again in the new type, so that it costs no node of its own.
Value CastValue(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  const Node& node = x.node();
  if (node.op == Op::kFull && dtype == ComputeType(dtype)) {
    if (IsFloat(dtype)) return Full(x.graph(), {dtype, x.shape()}, node.scalar.ToDouble(x.dtype()));
    if (!IsFloat(x.dtype()) && Holds(dtype, node.scalar.integer())) {
      return Full(x.graph(), {dtype, x.shape()}, node.scalar);
    }
  }
  return Cast(x, dtype);
}

}  // namespace

ElementType TypeOr(std::optional<DType> dtype, ElementType otherwise) {
  return dtype ? ElementType{*dtype} : otherwise;
}

Tensor FromStored(Value stored) {
  return {CastValue(stored, ComputeType(stored.dtype())), stored.dtype()};
}

Value ToStored(const Tensor& x) { return CastValue(x.value, x.dtype); }

Tensor Number(Graph& graph, double value) {
  return {Full(graph, {DType::kFloat64, {}}, value), DType::kFloat32, true};
}

Tensor Number(Graph& graph, int64_t value) { return {Integer(graph, value), DType::kInt64, true}; }

Tensor Number(Graph& graph, bool value) {
  return {Integer(graph, value ? 1 : 0, DType::kBool), DType::kBool, true};
}

std::optional<double> LiteralValue(const Tensor& x) {
  if (!IsLiteral(x)) return std::nullopt;
  return x.value.node().scalar.ToDouble(x.value.dtype());
}

Tensor Convert(const Tensor& x, ElementType type) {
  const bool wraps = type.dtype == DType::kUInt8 && x.dtype > DType::kUInt8 &&
                     !(IsLiteral(x) && IsInteger(x.dtype) &&
                       Holds(DType::kUInt8, x.value.node().scalar.integer()));
  const Value value = wraps ? Cast(x.value, DType::kUInt8) : x.value;
  return {CastValue(value, type.held()), type.dtype, type.weak};
}

Tensor AsType(const Tensor& x, DType dtype) {
  const bool rounds = IsFloat(dtype) && dtype != ComputeType(dtype);
  return rounds ? FromStored(Cast(x.value, dtype)) : Convert(x, {dtype});
}

Tensor ToFloat(const Tensor& x) {
  return IsFloat(x.dtype) ? x : Convert(x, {DType::kFloat32, x.weak});
}

Tensor ToArithmetic(const Tensor& x) {
  return x.dtype == DType::kBool ? Convert(x, {DType::kInt64, x.weak}) : x;
}

Tensor Widened(const Tensor& x) {
  return IsFloat(x.dtype) ? x : Convert(x, {DType::kInt64, x.weak});
}

Value Truth(const Tensor& x) { return CastValue(x.value, DType::kBool); }

Tensor Wrapped(const Tensor& like, Value result) {
  return like.dtype == DType::kUInt8 ? FromStored(Cast(result, DType::kUInt8)) : like.With(result);
}

ElementType CommonType(absl::Span<const Tensor> operands) {
  // Bool is the narrowest type, and so the start of each search.
  DType strong = DType::kBool;
  bool all_weak = true;
  for (const Tensor& x : operands) {
    if (x.weak) continue;
    strong = Wider(strong, x.dtype);
    all_weak = false;
  }
  if (IsFloat(strong)) return {strong};
  DType common = strong;
  for (const Tensor& x : operands) {
    const bool fits =
        IsLiteral(x) && IsInteger(x.dtype) && Holds(strong, x.value.node().scalar.integer());
    if (!fits) common = Wider(common, x.dtype);
  }
  return {common, all_weak};
}

ElementType TypeAfterWriting(const Tensor& base, const Tensor& values) {
  const bool is_truth =
      values.dtype == DType::kBool ||
      (IsInteger(values.dtype) && (LiteralValue(values) == 0 || LiteralValue(values) == 1));
  const bool holds_kind =
      IsFloat(base.dtype) || is_truth || (IsInteger(base.dtype) && IsInteger(values.dtype));
  return holds_kind && !base.weak ? TypeOf(base) : CommonType({base, values});
}

Shape CommonShape(absl::Span<const Tensor> operands) {
  Shape common;
  for (const Tensor& x : operands) {
    std::optional<Shape> both = BroadcastShapes(common, x.shape());
    if (!both) {
      Fail("expected shapes that broadcast together, found ", ShapeToString(common), " and ",
           ShapeToString(x.shape()));
    }
    common = *std::move(both);
  }
  CheckShape(common);
  return common;
}

void CheckShape(const Shape& shape) {
  if (absl::Status status = ValidateShape(shape); !status.ok()) throw GraphError(std::move(status));
}

int CheckAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    Fail("axis ", axis, " is out of range for a tensor of rank ", rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Dims CheckAxes(const Dims& axes, int rank) {
  Dims checked;
  for (const int64_t given : axes) {
    const int axis = CheckAxis(given, rank);
    if (std::find(checked.begin(), checked.end(), axis) != checked.end()) {
      Fail("axis ", axis, " is repeated in ", ShapeToString(axes));
    }
    checked.push_back(axis);
  }
  return checked;
}

Dims AllAxes(int rank) {
  Dims axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Shape LastSizes(const Shape& shape, int count) { return {shape.end() - count, shape.end()}; }

Shape Joined(absl::Span<const Shape> parts) {
  Shape joined;
  for (const Shape& part : parts) joined.insert(joined.end(), part.begin(), part.end());
  return joined;
}

Value Integer(Graph& graph, int64_t value, DType dtype) {
  return Full(graph, {dtype, {}}, Scalar::OfInteger(value));
}

Value Coordinates(Graph& graph, const Shape& shape, int axis) {
  Shape along(shape.size(), 1);
  along[axis] = shape[axis];
  return Iota(graph, along);
}

}  // namespace gradwire::language

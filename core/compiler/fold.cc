#include "core/compiler/fold.h"

#include <cmath>
#include <optional>
#include <utility>

#include "core/graph/primitives.h"

namespace gradwire {
namespace {

using enum Elementwise;

std::optional<double> ConstantOf(Value x) {
  if (x.node().op != Op::kFull) return std::nullopt;
  return x.node().scalar.ToDouble(x.dtype());
}

bool IsPowerOfTwo(double x) {
  int exponent = 0;
  return std::fabs(std::frexp(x, &exponent)) == 0.5 && std::abs(exponent) < 100;
}

bool HoldsExactly(DType wide, DType narrow) {
  if (narrow == DType::kBool || narrow == DType::kUInt8) return wide != DType::kBool;
  if (narrow == DType::kInt32) return wide == DType::kInt64 || wide == DType::kFloat64;
  return IsFloat(narrow) && IsFloat(wide) && SizeBytes(wide) > SizeBytes(narrow);
}

std::optional<Value> FoldCast(Value x, DType dtype) {
  if (const auto constant = ConstantOf(x)) {
    // Others would need the rules for saturation and wrapping, and are left to the device.
    const bool is_small_count = *constant >= 0 && *constant <= 255;
    const bool is_exact = IsFloat(x.dtype()) || std::fabs(*constant) < 0x1p53;
    if (is_small_count || (IsFloat(dtype) && is_exact)) {
      return Full(x.graph(), {dtype, x.shape()}, *constant);
    }
  }
  if (x.node().Is(kCast) && HoldsExactly(x.dtype(), x.operand(0).dtype()) &&
      (IsFloat(dtype) || dtype == x.operand(0).dtype())) {
    return Cast(x.operand(0), dtype);
  }
  return std::nullopt;
}

// Float32 arithmetic done in float64 and rounded gives the same bits for these four.
std::optional<double> FoldFloats(Elementwise op, double a, double b) {
  switch (op) {
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return a * b;
    case kDivide: return a / b;
    default: return std::nullopt;
  }
}

std::optional<Value> FoldBinary(Elementwise op, Value a, Value b) {
  const std::optional<double> left = ConstantOf(a);
  const std::optional<double> right = ConstantOf(b);
  if (op == kChain) {
    if (left == 0) return a;
    if (!left && !(right && std::isfinite(*right))) return std::nullopt;
    return FoldBinary(kMultiply, a, b).value_or(a * b);
  }
  if (op == kChainDivide) {
    if (left == 0) return a;
    // A mean's count, say. A slope may be rounded once more, and a product is much cheaper.
    if (right && std::isnormal(static_cast<float>(1 / *right))) {
      return FoldBinary(kChain, a, FullLike(b, 1 / *right));
    }
    if (left) return a / b;
  }
  if (left && right && IsFloat(a.dtype())) {
    if (const auto folded = FoldFloats(op, *left, *right)) return FullLike(a, *folded);
  }
  if (op == kMultiply && left == 1) return b;
  if ((op == kMultiply || op == kDivide) && right == 1) return a;
  if (op == kDivide && right && IsPowerOfTwo(*right)) return a * (1 / *right);
  if (op == kAdd && !IsFloat(a.dtype()) && (left == 0 || right == 0)) return left == 0 ? b : a;
  if (op == kAdd && b.node().Is(kNegate)) return a - b.operand(0);
  if (op == kAdd && a.node().Is(kNegate)) return b - a.operand(0);
  // Doubling is exact, and spares the second operand of a sum such as the gradient of x * x.
  if (op == kAdd && a.id() == b.id()) return a * 2;
  return std::nullopt;
}

std::optional<Value> Fold(const Node& node, absl::Span<const Value> operands) {
  const Value x = operands[0];
  const std::optional<double> constant = ConstantOf(x);
  if (operands.size() == 2) return FoldBinary(node.elementwise, x, operands[1]);
  if (node.Is(kCopy) || node.Is(kStopGradient)) return x;
  if (node.Is(kCast)) return FoldCast(x, node.type.dtype);
  if (node.Is(kNegate) && x.node().Is(kNegate)) return x.operand(0);
  if (node.Is(kNegate) && constant && IsFloat(x.dtype())) return FullLike(x, -*constant);
  if (node.Is(kSelect) && constant) return operands[*constant != 0 ? 1 : 2];
  return std::nullopt;
}

}  // namespace

Value AddFolded(Node node, absl::Span<const Value> operands) {
  if (const std::optional<Value> folded = Fold(node, operands)) return *folded;
  node.operands.clear();
  for (const Value operand : operands) node.operands.push_back(operand.id());
  return operands[0].graph().Add(std::move(node));
}

}  // namespace gradwire

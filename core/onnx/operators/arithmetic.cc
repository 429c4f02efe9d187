// Elementwise arithmetic, logic and conversions, and the products of matrices.
#include <array>
#include <limits>

#include "core/language/composites/einsum.h"
#include "core/language/composites/products.h"
#include "core/onnx/operators/operator.h"

namespace gradwire::onnx {
namespace {

using enum Elementwise;

template <Elementwise kOp>
Results LowerUnary(Operation& op) {
  return {Convert(Unary(kOp, op[0]), TypeOf(op[0]))};
}

template <Elementwise kOp>
Results LowerBinary(Operation& op) {
  return {Binary(kOp, op[0], op[1])};
}

template <Elementwise kOp>
Results LowerSwapped(Operation& op) {
  return {Binary(kOp, op[1], op[0])};
}

template <Elementwise kOp>
Results LowerVariadic(Operation& op) {
  const std::vector<Tensor> operands = op.All();
  Tensor result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) result = Binary(kOp, result, operands[i]);
  return {result};
}

Results LowerMean(Operation& op) {
  const auto count = static_cast<double>(op.All().size());
  return {Binary(kDivide, LowerVariadic<kAdd>(op)[0], op.Number(count))};
}

// With the sign of `a`, as in C.
Tensor TruncatedRemainder(const Operation& op, const Tensor& a, const Tensor& b) {
  const Tensor is_negative = Binary(kLess, a, op.Zero());
  if (IsFloat(a.dtype)) {
    const Tensor size = Binary(kModulo, Where(is_negative, Unary(kNegate, a), a), Unary(kAbs, b));
    return Where(is_negative, Unary(kNegate, size), size);
  }
  const Tensor floored = Binary(kModulo, a, b);
  const Tensor signs_differ = Binary(kNotEqual, is_negative, Binary(kLess, b, op.Zero()));
  const Tensor overshoots = Binary(kAnd, signs_differ, Binary(kNotEqual, floored, op.Zero()));
  return Where(overshoots, Binary(kSubtract, floored, b), floored);
}

Results LowerMod(Operation& op) {
  return {op.Flag("fmod") ? TruncatedRemainder(op, op[0], op[1]) : Binary(kModulo, op[0], op[1])};
}

// Integers round towards zero.
Results LowerDiv(Operation& op) {
  if (IsFloat(op[0].dtype) || IsFloat(op[1].dtype)) return LowerBinary<kDivide>(op);
  const Tensor multiple = Binary(kSubtract, op[0], TruncatedRemainder(op, op[0], op[1]));
  return {Binary(kFloorDivide, multiple, op[1])};
}

Results LowerPow(Operation& op) {
  const Tensor& base = op[0];
  const Tensor& exponent = op[1];
  if (!IsFloat(base.dtype)) {
    const Tensor wide = IsFloat(exponent.dtype) ? Convert(base, {DType::kFloat64}) : base;
    return {AsType(Power(wide, exponent), base.dtype)};
  }
  // A literal exponent lets a square or a cube be products.
  const bool is_literal =
      op.IsKnown(1) && exponent.element_count() == 1 && exponent.rank() <= base.rank();
  return {Convert(Power(base, is_literal ? op.Number(op.KnownReal(1)) : exponent), TypeOf(base))};
}

Results LowerIsInf(Operation& op) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto finds = [&](const std::string& attribute, double value) {
    return Binary(kAnd, Binary(kEqual, op[0], op.Number(value)),
                  language::Number(op.graph(), op.Flag(attribute, true)));
  };
  return {Binary(kOr, finds("detect_positive", kInfinity), finds("detect_negative", -kInfinity))};
}

Results LowerClip(Operation& op) {
  const auto bound = [&](int operand, const std::string& attribute) {
    return op.HasAttribute(attribute) ? op.Number(op.Real(attribute)) : op.Optional(operand);
  };
  return {Clip(op[0], bound(1, "min"), bound(2, "max"))};
}

Results LowerGemm(Operation& op) {
  if (op[0].rank() == 0 || op[1].rank() != 2) Fail("expected two matrices");
  const auto scaled = [&](const Tensor& x, double factor) {
    return factor == 1 ? x : Binary(kMultiply, x, op.Number(factor));
  };
  const Tensor a = op.Flag("transA") && op[0].rank() > 1 ? SwapAxes(op[0], -1, -2) : op[0];
  const Tensor b = op.Flag("transB") ? SwapAxes(op[1], 0, 1) : op[1];
  Tensor result = scaled(Matmul(a, b), op.Real("alpha", 1));
  if (const double beta = op.Real("beta", 1); op.Has(2) && beta != 0) {
    result = Binary(kAdd, result, BroadcastTo(scaled(op[2], beta), result.shape()));
  }
  return {Convert(result, TypeOf(a))};
}

Results LowerEinsum(Operation& op) {
  const std::vector<Tensor> operands = op.All();
  op.Charge(std::ssize(operands) * std::ssize(operands));
  return {Convert(Einsum(op.Text("equation"), operands), TypeOf(op[0]))};
}

Tensor Converted(const Tensor& x, DType dtype) { return x.dtype == dtype ? x : AsType(x, dtype); }

// `saturate` and `round_mode` concern only the 8-bit floats.
constexpr auto kArithmeticRows = std::to_array<Operator>({
    {"Abs", 6, "x", "", LowerUnary<kAbs>},
    {"Acos", 7, "x", "", LowerUnary<kAcos>},
    {"Acosh", 9, "x", "", LowerUnary<kAcosh>},
    {"Add", 7, "xx", "", LowerBinary<kAdd>},
    {"And", 7, "xx", "", LowerBinary<kAnd>},
    {"Asin", 7, "x", "", LowerUnary<kAsin>},
    {"Asinh", 9, "x", "", LowerUnary<kAsinh>},
    {"Atan", 7, "x", "", LowerUnary<kAtan>},
    {"Atanh", 9, "x", "", LowerUnary<kAtanh>},
    {"Cast", 6, "x", "to saturate round_mode",
     [](Operation& op) -> Results { return {Converted(op[0], op.Type("to"))}; }},
    {"CastLike", 15, "xt", "saturate round_mode",
     [](Operation& op) -> Results { return {Converted(op[0], op[1].dtype)}; }},
    {"Ceil", 6, "x", "", LowerUnary<kCeil>},
    {"Clip", 6, "x|xx", "min max", LowerClip},
    {"Cos", 7, "x", "", LowerUnary<kCos>},
    {"Cosh", 9, "x", "", LowerUnary<kCosh>},
    {"Div", 7, "xx", "", LowerDiv},
    {"Einsum", 12, "x*", "equation", LowerEinsum},
    {"Equal", 7, "xx", "", LowerBinary<kEqual>},
    {"Erf", 9, "x", "", LowerUnary<kErf>},
    {"Exp", 6, "x", "", LowerUnary<kExp>},
    {"Floor", 6, "x", "", LowerUnary<kFloor>},
    {"Gemm", 7, "xx|x", "alpha beta transA transB", LowerGemm},
    {"Greater", 7, "xx", "", LowerSwapped<kLess>},
    {"GreaterOrEqual", 12, "xx", "", LowerSwapped<kLessEqual>},
    {"Identity", 1, "x", "", [](Operation& op) -> Results { return {op[0]}; }},
    {"IsInf", 10, "x", "detect_negative detect_positive", LowerIsInf},
    {"IsNaN", 9, "x", "", [](Operation& op) -> Results { return {IsNan(op[0])}; }},
    {"Less", 7, "xx", "", LowerBinary<kLess>},
    {"LessOrEqual", 12, "xx", "", LowerBinary<kLessEqual>},
    {"Log", 6, "x", "", LowerUnary<kLog>},
    {"MatMul", 1, "xx", "",
     [](Operation& op) -> Results { return {Convert(Matmul(op[0], op[1]), TypeOf(op[0]))}; }},
    {"Max", 6, "x*", "", LowerVariadic<kMaximum>},
    {"Mean", 6, "x*", "", LowerMean},
    {"Min", 6, "x*", "", LowerVariadic<kMinimum>},
    {"Mod", 10, "xx", "fmod", LowerMod},
    {"Mul", 7, "xx", "", LowerBinary<kMultiply>},
    {"Neg", 6, "x", "", LowerUnary<kNegate>},
    {"Not", 1, "x", "", LowerUnary<kNot>},
    {"Or", 7, "xx", "", LowerBinary<kOr>},
    {"Pow", 7, "xx", "", LowerPow},
    {"Reciprocal", 6, "x", "", [](Operation& op) -> Results { return {Reciprocal(op[0])}; }},
    {"Relu", 6, "x", "", LowerUnary<kRelu>},
    {"Round", 11, "x", "", LowerUnary<kRound>},
    {"Sigmoid", 6, "x", "", LowerUnary<kSigmoid>},
    {"Sign", 9, "x", "", LowerUnary<kSign>},
    {"Sin", 7, "x", "", LowerUnary<kSin>},
    {"Sinh", 9, "x", "", LowerUnary<kSinh>},
    {"Sqrt", 6, "x", "", LowerUnary<kSqrt>},
    {"Sub", 7, "xx", "", LowerBinary<kSubtract>},
    {"Sum", 6, "x*", "", LowerVariadic<kAdd>},
    {"Tan", 7, "x", "", LowerUnary<kTan>},
    {"Tanh", 6, "x", "", LowerUnary<kTanh>},
    {"Where", 9, "xxx", "", [](Operation& op) -> Results { return {Where(op[0], op[1], op[2])}; }},
    {"Xor", 7, "xx", "", LowerBinary<kNotEqual>},
});

}  // namespace

absl::Span<const Operator> ArithmeticOperators() { return kArithmeticRows; }

}  // namespace gradwire::onnx

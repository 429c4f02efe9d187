#include <array>
#include <cmath>

#include "core/language/composites/elementwise.h"
#include "core/language/functions/library.h"
#include "core/language/runtime/conversions.h"
#include "core/language/runtime/numbers.h"
#include "core/language/runtime/operators.h"

namespace gradwire::language {
namespace {

using enum Elementwise;
using Args = const Arguments&;

template <Tensor (*Composite)(const Tensor&)>
Object Map(Args args) {
  return Composite(args.x());
}

template <Elementwise Primitive>
Object Map(Args args) {
  return Unary(Primitive, args.x());
}

// Of a plain number this is a plain number, which can go on to become a size: int(sqrt(n)).
template <Elementwise Primitive, double (*Fold)(double)>
Object MapOrFold(Args args) {
  return IsNumber(args["x"]) ? Fold(args.real("x")) : Map<Primitive>(args);
}

template <Elementwise Primitive>
Object Zip(Args args) {
  const Tensor x = args.x();
  return Binary(Primitive, x, args.tensor("y"));
}

template <Elementwise Primitive>
Object ZipTruths(Args args) {
  const Tensor x = AsType(args.x(), DType::kBool);
  return Binary(Primitive, x, AsType(args.tensor("y"), DType::kBool));
}

// The function form of an operator, which unlike the operator takes lists as tensors.
template <Operator Op>
Object Operate(Args args) {
  const auto operand = [&](absl::string_view name) {
    return IsNumber(args[name]) ? args[name] : args.tensor(name);
  };
  const Object x = operand("x");
  return ApplyOperator(args.context(), Op, x, operand("y"));
}

template <Elementwise Primitive>
Object Extremum(Args args) {
  if (!Is<int64_t>(args["x"]) || !Is<int64_t>(args["y"])) return Zip<Primitive>(args);
  return (args.integer("x") < args.integer("y")) == (Primitive == kMinimum) ? args["x"] : args["y"];
}

Object CallAbs(Args args) {
  if (Is<int64_t>(args["x"])) return args.integer("x") < 0 ? NegateNumber(args["x"]) : args["x"];
  return MapOrFold<kAbs, ::fabs>(args);
}

Object CallRound(Args args) {
  if (!IsNumber(args["x"]) || args.has("decimals")) {
    return Round(args.x(), args.integer("decimals", 0));
  }
  return TruncateNumber(Is<double>(args["x"]) ? std::nearbyint(args.real("x")) : args["x"]);
}

Object CallWhere(Args args) {
  const Tensor condition = args.tensor("condition");
  const Tensor x = args.x();
  return Where(condition, x, args.tensor("y"));
}

Object CallGelu(Args args) {
  const bool approximate = Is<bool>(args["approximate"])
                               ? args.flag("approximate", false)
                               : args.choice("approximate", {"none", "tanh"}) == 1;
  return approximate ? TanhGelu(args.x()) : Gelu(args.x());
}

constexpr auto kElementwiseRows = std::to_array<FunctionRow>({
    {"abs absolute", "x", CallAbs},
    {"sign", "x", Map<kSign>},
    {"negative", "x", Map<kNegate>},
    {"exp", "x", MapOrFold<kExp, ::exp>},
    {"expm1", "x", Map<kExpm1>},
    {"log", "x", MapOrFold<kLog, ::log>},
    {"log1p", "x", Map<kLog1p>},
    {"log2", "x", MapOrFold<kLog2, ::log2>},
    {"sqrt", "x", MapOrFold<kSqrt, ::sqrt>},
    {"rsqrt", "x", Map<Rsqrt>},
    {"square", "x", Map<Square>},
    {"reciprocal", "x", Map<Reciprocal>},
    {"sin", "x", MapOrFold<kSin, ::sin>},
    {"cos", "x", MapOrFold<kCos, ::cos>},
    {"tan", "x", Map<kTan>},
    {"asin arcsin", "x", Map<kAsin>},
    {"acos arccos", "x", Map<kAcos>},
    {"atan arctan", "x", Map<kAtan>},
    {"sinh", "x", Map<kSinh>},
    {"cosh", "x", Map<kCosh>},
    {"tanh", "x", Map<kTanh>},
    {"asinh arcsinh", "x", Map<kAsinh>},
    {"acosh arccosh", "x", Map<kAcosh>},
    {"atanh arctanh", "x", Map<kAtanh>},
    {"erf", "x", Map<kErf>},
    {"lgamma", "x", Map<kLgamma>},
    {"floor", "x", MapOrFold<kFloor, ::floor>},
    {"ceil", "x", MapOrFold<kCeil, ::ceil>},
    {"round around", "x, decimals=", CallRound},
    {"isnan", "x", Map<IsNan>},
    {"isinf", "x", Map<IsInf>},
    {"isfinite", "x", Map<IsFinite>},
    {"stop_gradient", "x", Map<kStopGradient>},

    {"maximum", "x, y", Extremum<kMaximum>},
    {"minimum", "x, y", Extremum<kMinimum>},
    {"atan2 arctan2", "x, y", Zip<kAtan2>},
    {"logaddexp", "x, y", Zip<kLogAddExp>},
    {"add", "x, y", Operate<Operator::kAdd>},
    {"subtract", "x, y", Operate<Operator::kSubtract>},
    {"multiply", "x, y", Operate<Operator::kMultiply>},
    {"divide", "x, y", Operate<Operator::kDivide>},
    {"floor_divide", "x, y", Operate<Operator::kFloorDivide>},
    {"mod remainder", "x, y", Operate<Operator::kModulo>},
    {"pow power", "x, y", Operate<Operator::kPower>},
    {"logical_and", "x, y", ZipTruths<kAnd>},
    {"logical_or", "x, y", ZipTruths<kOr>},
    {"logical_not", "x",
     [](Args args) -> Object { return Unary(kNot, AsType(args.x(), DType::kBool)); }},
    {"where", "condition, x, y", CallWhere},
    {"clip", "x, min=, max=",
     [](Args args) -> Object {
       return Clip(args.x(), args.optional_tensor("min"), args.optional_tensor("max"));
     }},
    {"astype", "x, dtype",
     [](Args args) -> Object { return AsType(args.x(), ToDType(args["dtype"])); }},

    {"relu", "x", Map<kRelu>},
    {"leaky_relu", "x, negative_slope=",
     [](Args args) -> Object { return LeakyRelu(args.x(), args.tensor("negative_slope", 0.01)); }},
    {"elu",
     "x, alpha=", [](Args args) -> Object { return Elu(args.x(), args.tensor("alpha", 1)); }},
    {"gelu", "x, approximate=", CallGelu},
    {"silu", "x", Map<Silu>},
    {"sigmoid", "x", Map<kSigmoid>},
    {"log_sigmoid", "x", Map<LogSigmoid>},
    {"softplus", "x", Map<Softplus>},
});

}  // namespace

absl::Span<const FunctionRow> ElementwiseFunctions() { return kElementwiseRows; }

}  // namespace gradwire::language

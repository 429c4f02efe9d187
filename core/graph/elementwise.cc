#include "core/graph/elementwise.h"

#include <array>

namespace gradwire {
namespace {

struct Row {
  Elementwise op;
  ElementwiseInfo info;
};

using enum Elementwise;
using enum Accepts;

constexpr std::array<Row, kElementwiseCount> kTable = {{
    {kCopy, {"copy", 1, kAnything, 1}},
    {kStopGradient, {"stop_gradient", 1, kAnything, 1}},
    {kCast, {"cast", 1, kAnything, 1}},
    {kNegate, {"negate", 1, kNumbers, 1}},
    {kAbs, {"abs", 1, kNumbers, 1}},
    {kSign, {"sign", 1, kNumbers, 2}},
    {kAdd, {"add", 2, kNumbers, 1}},
    {kSubtract, {"subtract", 2, kNumbers, 1}},
    {kMultiply, {"multiply", 2, kNumbers, 1}},
    {kFloorDivide, {"floor_divide", 2, kNumbers, 30}},
    {kModulo, {"modulo", 2, kNumbers, 30}},
    {kPower, {"power", 2, kNumbers, 40}},
    {kDivide, {"divide", 2, kFloats, 4}},
    {kExp, {"exp", 1, kFloats, 8}},
    {kExpm1, {"expm1", 1, kFloats, 12}},
    {kLog, {"log", 1, kFloats, 10}},
    {kLog1p, {"log1p", 1, kFloats, 12}},
    {kLog2, {"log2", 1, kFloats, 10}},
    {kSqrt, {"sqrt", 1, kFloats, 4}},
    {kSin, {"sin", 1, kFloats, 20}},
    {kCos, {"cos", 1, kFloats, 20}},
    {kTan, {"tan", 1, kFloats, 30}},
    {kAsin, {"asin", 1, kFloats, 20}},
    {kAcos, {"acos", 1, kFloats, 20}},
    {kAtan, {"atan", 1, kFloats, 20}},
    {kSinh, {"sinh", 1, kFloats, 20}},
    {kCosh, {"cosh", 1, kFloats, 20}},
    {kTanh, {"tanh", 1, kFloats, 12}},
    {kAsinh, {"asinh", 1, kFloats, 30}},
    {kAcosh, {"acosh", 1, kFloats, 30}},
    {kAtanh, {"atanh", 1, kFloats, 30}},
    {kErf, {"erf", 1, kFloats, 20}},
    {kErfc, {"erfc", 1, kFloats, 30}},
    {kLgamma, {"lgamma", 1, kFloats, 100}},
    {kDigamma, {"digamma", 1, kFloats, 100}},
    {kSigmoid, {"sigmoid", 1, kFloats, 12}},
    {kRelu, {"relu", 1, kFloats, 1}},
    {kFloor, {"floor", 1, kFloats, 1}},
    {kCeil, {"ceil", 1, kFloats, 1}},
    {kRound, {"round", 1, kFloats, 1}},
    {kAtan2, {"atan2", 2, kFloats, 30}},
    {kLogAddExp, {"log_add_exp", 2, kFloats, 20}},
    {kChainDivide, {"chain_divide", 2, kFloats, 4}},
    {kChain, {"chain", 2, kFloats, 1}},
    {kMaximum, {"maximum", 2, kComputeTypes, 1}},
    {kMinimum, {"minimum", 2, kComputeTypes, 1}},
    {kEqual, {"equal", 2, kComputeTypes, 1}},
    {kNotEqual, {"not_equal", 2, kComputeTypes, 1}},
    {kLess, {"less", 2, kComputeTypes, 1}},
    {kLessEqual, {"less_equal", 2, kComputeTypes, 1}},
    {kNot, {"not", 1, kBits, 1}},
    {kAnd, {"and", 2, kBits, 1}},
    {kOr, {"or", 2, kBits, 1}},
    {kSelect, {"select", 3, kComputeTypes, 1}},
    {kCheckIndex, {"check_index", 3, kInt64, 3}},
    {kUniform, {"uniform", 2, kInt64, 60}},
}};

constexpr bool TableFollowsTheEnum() {
  for (int i = 0; i < kElementwiseCount; ++i) {
    if (static_cast<int>(kTable[i].op) != i) return false;
  }
  return true;
}
static_assert(TableFollowsTheEnum());

}  // namespace

const ElementwiseInfo& InfoOf(Elementwise op) { return kTable[static_cast<int>(op)].info; }

bool IsAccepted(Accepts accepts, DType dtype) {
  const bool is_compute_type = ComputeType(dtype) == dtype;
  switch (accepts) {
    case kAnything: return true;
    case kComputeTypes: return is_compute_type;
    case kNumbers: return is_compute_type && dtype != DType::kBool;
    case kFloats: return is_compute_type && IsFloat(dtype);
    case kBits: return is_compute_type && !IsFloat(dtype);
    case kInt64: break;
  }
  return dtype == DType::kInt64;
}

Elementwise ElementwiseOf(Combiner combiner) {
  constexpr std::array kOps = {kAdd, kMultiply, kMaximum, kMinimum};
  return kOps[static_cast<int>(combiner)];
}

}  // namespace gradwire

// Tensors made from attributes and from shapes.
#include "core/language/composites/creation.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/onnx/operators/operator.h"

namespace gradwire::onnx {
namespace {

Tensor IntegerConstant(const Operation& op, const Shape& shape, absl::Span<const int64_t> values) {
  return Constant(op.graph(), HostTensor::FromIntegers({DType::kInt64, shape}, values));
}

Tensor FloatConstant(const Operation& op, const Shape& shape, absl::Span<const double> values) {
  return Constant(op.graph(), HostTensor::FromDoubles({DType::kFloat32, shape}, values));
}

Results LowerConstant(Operation& op) {
  if (op.HasAttribute("value_int")) return {IntegerConstant(op, {}, {op.Int("value_int")})};
  if (op.HasAttribute("value_float")) return {FloatConstant(op, {}, {op.Real("value_float")})};
  if (const std::optional<Dims> values = op.Ints("value_ints")) {
    return {IntegerConstant(op, {std::ssize(*values)}, *values)};
  }
  if (op.HasAttribute("value_floats")) {
    const std::vector<double> values = op.Reals("value_floats");
    return {FloatConstant(op, {std::ssize(values)}, values)};
  }
  // A function can name one tensor many times, and each is a copy.
  op.Charge(op.Stored("value").type.size_bytes() / 256);
  return {Constant(op.graph(), op.Stored("value"))};
}

Results LowerConstantOfShape(Operation& op) {
  if (op.HasAttribute("value") && op.Stored("value").type.element_count() != 1) {
    Fail("expected a value with one element");
  }
  const Tensor value = op.HasAttribute("value")
                           ? Reshape(Constant(op.graph(), op.Stored("value")), {})
                           : FloatConstant(op, {}, {0.0});
  return {Filled(op.KnownInts(0), value, TypeOf(value))};
}

Results LowerEyeLike(Operation& op) {
  if (op[0].rank() != 2) Fail("expected a matrix");
  const DType dtype = op.HasAttribute("dtype") ? op.Type("dtype") : op[0].dtype;
  return {language::Eye(op.graph(), op[0].shape()[0], op[0].shape()[1], op.Int("k", 0), {dtype})};
}

Results LowerRange(Operation& op) {
  const DType dtype = op[0].dtype;
  if (!IsFloat(dtype)) {
    return {Convert(language::Arange(op.graph(), op.KnownInt(0), op.KnownInt(1), op.KnownInt(2)),
                    {dtype})};
  }
  // Counted in the operands' own precision, in which 0.3 / 0.1 is not above 3.
  double span = op.KnownReal(1) - op.KnownReal(0);
  if (op.KnownReal(2) == 0) Fail("expected a delta other than 0");
  span = dtype == DType::kFloat64 ? span / op.KnownReal(2)
                                  : static_cast<float>(span) / static_cast<float>(op.KnownReal(2));
  const Tensor counts = language::Arange(op.graph(), 0.0, span, 1.0);
  const Tensor offsets = Binary(Elementwise::kMultiply, counts, Reshape(op[2], {}));
  return {Binary(Elementwise::kAdd, offsets, Reshape(op[0], {}))};
}

Results LowerShape(Operation& op) {
  const Shape& shape = op[0].shape();
  const language::SliceBounds bounds = {op.Int("start", 0), op.Int("end", kMaxRank)};
  const auto [start, step, count] = bounds.Resolve(std::ssize(shape));
  return {IntegerConstant(op, {count}, absl::MakeConstSpan(shape).subspan(start, count))};
}

// An index that is out of range turns nothing on.
Results LowerOneHot(Operation& op) {
  const double asked = op.KnownReal(1);
  if (!(asked >= 1 && asked <= static_cast<double>(kMaxElements)) || op[2].shape() != Shape{2}) {
    Fail("expected a positive depth and two values");
  }
  const auto depth = static_cast<int64_t>(asked);
  const Tensor indices = ExpandDims(Convert(op[0], {DType::kInt64}), {op.Int("axis", -1)});
  Shape shape = indices.shape();
  const int axis = CheckAxis(op.Int("axis", -1), indices.rank());
  shape[axis] = depth;
  CheckShape(shape);
  const Value wrapped = Select(Apply(Elementwise::kLess, indices.value, 0.0),
                               indices.value + static_cast<double>(depth), indices.value);
  const Value is_hot =
      Apply(Elementwise::kEqual, wrapped, language::Coordinates(op.graph(), shape, axis));
  return {Where({is_hot, DType::kBool}, Narrow(op[2], 0, 1, 1), Narrow(op[2], 0, 0, 1))};
}

constexpr auto kCreationRows = std::to_array<Operator>({
    {"Constant", 1, "", "value value_float value_floats value_int value_ints", LowerConstant},
    {"ConstantOfShape", 9, "k", "value", LowerConstantOfShape},
    {"EyeLike", 9, "t", "dtype k", LowerEyeLike},
    {"OneHot", 11, "xkx", "axis", LowerOneHot},
    {"Range", 11, "kkk", "stash_type", LowerRange},
    {"Shape", 1, "t", "start end", LowerShape},
    {"Size", 1, "t", "",
     [](Operation& op) -> Results { return {IntegerConstant(op, {}, {op[0].element_count()})}; }},
});

}  // namespace

absl::Span<const Operator> CreationOperators() { return kCreationRows; }

}  // namespace gradwire::onnx

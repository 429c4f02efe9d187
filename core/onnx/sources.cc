#include "core/onnx/sources.h"

#include "absl/strings/str_join.h"
#include "core/base/math.h"
#include "core/language/runtime/conversions.h"
#include "core/onnx/folding.h"

namespace gradwire::onnx {
namespace {

using language::Quote;

// Floats may be rounded, as when NumPy's default float64 meets a float32 model. Integers never
// wrap.
bool Converts(DType from, DType to) { return IsFloat(to) || from <= to; }

bool Fits(const Shape& shape, const std::vector<ModelInput::Size>& declared) {
  return std::equal(shape.begin(), shape.end(), declared.begin(), declared.end(),
                    [](int64_t size, const ModelInput::Size& wanted) {
                      return wanted.fixed.value_or(size) == size;
                    });
}

std::string Described(const std::vector<ModelInput::Size>& declared) {
  const auto describe = [](std::string* text, const ModelInput::Size& size) {
    if (size.fixed) return absl::StrAppend(text, *size.fixed);
    absl::StrAppend(text, size.name.empty() ? "any" : Quote(size.name));
  };
  return absl::StrCat("(", absl::StrJoin(declared, ", ", describe), ")");
}

}  // namespace

Sources::Sources(const Model& model, language::Context& context)
    : model_(model), context_(context) {
  for (const ModelInput& input : model.inputs) inputs_[input.id] = &input;
  for (const Initializer& each : model.initializers) initializers_[each.id] = &each;
}

Operand Sources::Read(ValueId id) const {
  const auto input = inputs_.find(id);
  return input != inputs_.end() ? ReadInput(*input->second)
                                : ReadInitializer(*initializers_.at(id));
}

Operand Sources::ReadInput(const ModelInput& input) const {
  Operand operand = ReadBound(input.name, input.dtype, input.id);
  const Shape& shape = operand.tensor.shape();
  if (!input.shape || Fits(shape, *input.shape)) return operand;
  Fail("the model's input ", Quote(input.name), " has shape ", Described(*input.shape),
       ", but the call gives ", ShapeToString(shape),
       shape.size() == input.shape->size() ? "; a size can vary only if it was exported as dynamic"
                                           : "");
}

Operand Sources::ReadInitializer(const Initializer& initializer) const {
  const HostTensor& own = initializer.stored.tensor;
  if (model_.decides_shape[initializer.id] &&
      !context_.scope().contents.contains(initializer.name)) {
    return {.tensor = Constant(context_.graph(), own), .known = own};
  }
  Operand operand = ReadBound(initializer.name, own.type.dtype, initializer.id);
  if (operand.tensor.shape() == own.type.shape || model_.decides_shape[initializer.id])
    return operand;
  Fail("the model's initializer ", Quote(initializer.name), " has shape ",
       ShapeToString(own.type.shape), ", but the call gives ",
       ShapeToString(operand.tensor.shape()));
}

Operand Sources::ReadBound(const std::string& name, DType dtype, ValueId id) const {
  const std::optional<language::Object> found = context_.bindings().Find(name);
  if (!found || language::Is<language::Prefix>(*found)) {
    const std::vector<absl::string_view>& bound = context_.bindings().names();
    Fail("the call doesn't bind the model's ", inputs_.contains(id) ? "input " : "initializer ",
         Quote(name), language::Suggestion(name, bound));
  }
  const Tensor bound = ToTensor(context_, *found, name);
  if (!Converts(bound.dtype, dtype)) {
    Fail("the model takes ", Quote(name), " as ", DTypeName(dtype), ", but the call gives ",
         DTypeName(bound.dtype));
  }
  Operand operand = {.tensor = bound.dtype == dtype && !bound.weak ? bound : AsType(bound, dtype)};
  if (!model_.decides_shape[id]) return operand;
  operand.known = ContentsOf(name, bound, dtype);
  operand.follows_input = IsFloat(dtype);
  if (!operand.follows_input) operand.tensor = Constant(context_.graph(), *operand.known);
  return operand;
}

HostTensor Sources::ContentsOf(const std::string& name, const Tensor& bound, DType dtype) const {
  const TensorType wanted = {dtype, bound.shape()};
  if (const std::optional<double> number = LiteralValue(bound)) {
    if (IsFloat(bound.dtype)) return HostTensor::FromDoubles(wanted, {*number});
    return HostTensor::FromIntegers(wanted, {bound.value.node().scalar.integer()});
  }
  const TensorType given = {bound.dtype, bound.shape()};
  const auto contents = context_.scope().contents.find(name);
  if (contents == context_.scope().contents.end() ||
      std::ssize(contents->second) != given.size_bytes()) {
    Fail(Quote(name), " decides a shape in the model, so it must be an inline input of at most ",
         kMaxDecidingBytes, " bytes, and not a tensor of examples");
  }
  const HostTensor tensor = {given, std::string(contents->second)};
  return IsFloat(dtype) ? HostTensor::FromDoubles(wanted, tensor.ToDoubles())
                        : HostTensor::FromIntegers(wanted, tensor.ToIntegers());
}

}  // namespace gradwire::onnx

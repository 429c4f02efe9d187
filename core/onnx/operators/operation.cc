#include "core/onnx/operators/operation.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "core/base/math.h"
#include "core/language/composites/assembly.h"
#include "core/onnx/data_types.h"

namespace gradwire::onnx {

Tensor Constant(Graph& graph, const HostTensor& tensor) {
  const DType dtype = tensor.type.dtype;
  if (tensor.type.element_count() != 1) return language::FromStored(graph.AddLiteral(tensor));
  const TensorType held = {ComputeType(dtype), tensor.type.shape};
  if (IsFloat(dtype)) return {Full(graph, held, tensor.ToDoubles()[0]), dtype};
  return {Full(graph, held, Scalar::OfInteger(tensor.ToIntegers()[0])), dtype};
}

Tensor SliceAlong(const Tensor& x, int axis, int64_t start, int64_t step, int64_t count) {
  Window window = language::WholeWindow(x.rank());
  window.starts[axis] = count > 0 ? start : 0;
  window.steps[axis] = count > 1 ? step : 1;
  Shape shape = x.shape();
  shape[axis] = count;
  return x.With(Slice(x.value, window, shape));
}

Tensor PadOrCrop(const Tensor& x, const Dims& before, const Dims& after) {
  Tensor cropped = x;
  language::Padding padding = {before, after};
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t start = -std::clamp<int64_t>(before[axis], -kMaxElements, 0);
    const int64_t count =
        x.shape()[axis] - start + std::clamp<int64_t>(after[axis], -kMaxElements, 0);
    if (count < 0)
      Fail("the pads take more than the ", x.shape()[axis], " elements of axis ", axis);
    cropped = SliceAlong(cropped, axis, start, 1, count);
    padding.before[axis] = std::max<int64_t>(before[axis], 0);
    padding.after[axis] = std::max<int64_t>(after[axis], 0);
  }
  const Dims none(x.rank(), 0);
  if (padding.before == none && padding.after == none) return cropped;
  return PadWith(cropped, padding, language::Number(x.graph(), false));
}

bool Operation::Has(int operand) const {
  return operand < Count(operands_) && operands_[operand] != nullptr;
}

const Operand& Operation::At(int operand) const {
  if (!Has(operand)) Fail("it lacks its input ", operand + 1);
  return *operands_[operand];
}

std::optional<Tensor> Operation::Optional(int operand) const {
  return Has(operand) ? std::optional((*this)[operand]) : std::nullopt;
}

std::vector<Tensor> Operation::All() const {
  std::vector<Tensor> tensors;
  tensors.reserve(operands_.size());
  for (const Operand* operand : operands_) tensors.push_back(operand->tensor);
  return tensors;
}

bool Operation::IsKnown(int operand) const {
  return At(operand).known && !At(operand).follows_input;
}

const HostTensor& Operation::Known(int operand) const {
  const HostTensor& tensor = At(operand).known.value();
  Charge(tensor.type.element_count());
  return tensor;
}

Dims Operation::KnownInts(int operand) const {
  const HostTensor& tensor = Known(operand);
  if (IsFloat(tensor.type.dtype)) Fail("expected integers as input ", operand + 1);
  const std::vector<int64_t> numbers = tensor.ToIntegers();
  return {numbers.begin(), numbers.end()};
}

std::vector<double> Operation::KnownReals(int operand) const { return Known(operand).ToDoubles(); }

void Operation::CheckOneElement(int operand) const {
  if ((*this)[operand].element_count() != 1) Fail("expected one element as input ", operand + 1);
}

int64_t Operation::KnownInt(int operand) const {
  CheckOneElement(operand);
  return KnownInts(operand)[0];
}

double Operation::KnownReal(int operand) const {
  CheckOneElement(operand);
  return KnownReals(operand)[0];
}

template <typename Kind>
const Kind* Operation::Find(const std::string& name, absl::string_view kind,
                            bool is_required) const {
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end()) {
    if (is_required) Fail("it lacks the attribute '", name, "'");
    return nullptr;
  }
  const Kind* value = std::get_if<Kind>(&*found->second);
  if (value == nullptr) Fail("expected ", kind, " as the attribute '", name, "'");
  if constexpr (requires { value->size(); }) Charge(std::ssize(*value));
  return value;
}

int64_t Operation::Int(const std::string& name, std::optional<int64_t> otherwise) const {
  const auto* value = Find<int64_t>(name, "an integer", !otherwise);
  return value != nullptr ? *value : *otherwise;
}

bool Operation::Flag(const std::string& name, bool otherwise) const {
  const int64_t flag = Int(name, otherwise ? 1 : 0);
  if (flag != 0 && flag != 1) Fail("expected 0 or 1 as the attribute '", name, "', found ", flag);
  return flag == 1;
}

double Operation::Real(const std::string& name, std::optional<double> otherwise) const {
  const auto* value = Find<double>(name, "a float", !otherwise);
  return value != nullptr ? *value : *otherwise;
}

std::optional<Dims> Operation::Ints(const std::string& name) const {
  const auto* values = Find<std::vector<int64_t>>(name, "integers", false);
  return values != nullptr ? std::optional(Dims(values->begin(), values->end())) : std::nullopt;
}

std::vector<double> Operation::Reals(const std::string& name) const {
  const auto* values = Find<std::vector<double>>(name, "floats", false);
  return values != nullptr ? *values : std::vector<double>();
}

std::string Operation::Text(const std::string& name) const {
  return *Find<std::string>(name, "a string", true);
}

std::vector<std::string> Operation::Texts(const std::string& name) const {
  const auto* values = Find<std::vector<std::string>>(name, "strings", false);
  return values != nullptr ? *values : std::vector<std::string>();
}

const HostTensor& Operation::Stored(const std::string& name) const {
  return (*Find<std::shared_ptr<StoredTensor>>(name, "a tensor", true))->tensor;
}

DType Operation::Type(const std::string& name) const {
  if (const std::optional<DType> dtype = DTypeOf(Int(name))) return *dtype;
  Fail("the type ", DataTypeName(Int(name)), " is not supported");
}

absl::string_view Operation::Choice(const std::string& name,
                                    std::initializer_list<absl::string_view> options) const {
  if (!HasAttribute(name)) return *options.begin();
  const std::string given = Text(name);
  if (const auto* found = absl::c_find(options, given); found != options.end()) return *found;
  Fail("expected one of ", absl::StrJoin(options, ", "), " as the attribute '", name, "', found ",
       language::Quote(given));
}

std::optional<Dims> Operation::IntsAt(int operand, const std::string& attribute) const {
  return Has(operand) ? KnownInts(operand) : Ints(attribute);
}

Tensor Operation::Uniform(const Shape& shape) const {
  if (&graph_ != &context_.graph()) Fail("a shape cannot depend on random numbers");
  return context_.random().Uniform(shape, DType::kFloat32);
}

}  // namespace gradwire::onnx

#include "core/language/runtime/conversions.h"

#include <algorithm>
#include <optional>

#include "core/base/math.h"
#include "core/language/composites/assembly.h"
#include "core/language/composites/views.h"
#include "core/language/error.h"
#include "core/language/limits.h"

namespace gradwire::language {
namespace {

// Nested lists of numbers alone, which become one literal.
class NumberGrid {
 public:
  explicit NumberGrid(Context& context) : context_(context) {}

  // False where something other than a number or a list turns up.
  bool Add(const Object& object, int depth) {
    context_.ChargeItems(1);
    const List* list = AsSequence(object);
    if (list == nullptr) return IsNumber(object) && AddNumber(object, depth);
    if (depth == Count(shape_) && reals_.empty()) {
      if (depth == kMaxRank) Fail("expected at most ", kMaxRank, " levels of lists, found more");
      shape_.push_back(std::ssize(list->items));
    }
    if (depth >= Count(shape_) || shape_[depth] != std::ssize(list->items))
      FailRagged(object, depth);
    return std::all_of(list->items.begin(), list->items.end(),
                       [&](const Object& item) { return Add(item, depth + 1); });
  }

  Tensor Finish() const {
    Graph& graph = context_.graph();
    if (has_float_ || reals_.empty()) return FloatArray(graph, shape_, reals_);
    return Convert(IntegerArray(graph, shape_, integers_), has_integer_ ? kWeakInteger : kWeakBool);
  }

 private:
  bool AddNumber(const Object& number, int depth) {
    if (depth != Count(shape_)) FailRagged(number, depth);
    has_float_ |= Is<double>(number);
    has_integer_ |= Is<int64_t>(number);
    reals_.push_back(ToReal(number, "an element"));
    if (!has_float_) integers_.push_back(ToInteger(number, "an element"));
    return true;
  }

  [[noreturn]] void FailRagged(const Object& found, int depth) const {
    Fail("expected ",
         depth < Count(shape_) ? absl::StrCat("a list of length ", shape_[depth]) : "a number",
         " like its neighbours, found ", Describe(found));
  }

  Context& context_;
  Shape shape_;
  std::vector<double> reals_;
  std::vector<int64_t> integers_;
  bool has_float_ = false;
  bool has_integer_ = false;
};

Tensor ToTensorAtDepth(Context& context, const Object& object, absl::string_view role, int depth) {
  if (const auto* tensor = std::get_if<Tensor>(&object)) return *tensor;
  if (const auto* real = std::get_if<double>(&object)) return Number(context.graph(), *real);
  if (const auto* whole = std::get_if<int64_t>(&object)) return Number(context.graph(), *whole);
  if (const auto* truth = std::get_if<bool>(&object)) return Number(context.graph(), *truth);
  const List* list = AsSequence(object);
  if (list == nullptr) FailExpecting("a tensor or a number", role, object);
  if (depth == kMaxRank) Fail("expected at most ", kMaxRank, " levels of lists, found more");
  if (NumberGrid grid(context); grid.Add(object, 0)) return grid.Finish();
  std::vector<Tensor> parts;
  for (const Object& item : list->items) {
    context.ChargeItems(2);
    parts.push_back(ToTensorAtDepth(context, item, role, depth + 1));
  }
  return Stack(parts, 0);
}

IndexItem ToIndexItem(Context& context, const Object& object) {
  if (const auto* integer = std::get_if<int64_t>(&object)) return *integer;
  if (Is<None>(object)) return NewAxis();
  if (Is<Ellipsis>(object)) return Ellipsis();
  if (const List* slice = AsList(object, List::Kind::kSlice)) return ToSliceBounds(*slice);
  if (!Is<Tensor>(object) && !Is<bool>(object) && AsSequence(object) == nullptr) {
    FailExpecting("an integer, a slice, None, '...' or a tensor", "an index", object);
  }
  return ToIndexTensor(context, object, "an index");
}

}  // namespace

void FailExpecting(absl::string_view expected, absl::string_view role, const Object& found) {
  Fail("expected ", expected, " for ", role, ", found ", Describe(found));
}

int64_t ToInteger(const Object& object, absl::string_view role) {
  if (const auto* integer = std::get_if<int64_t>(&object)) return *integer;
  if (const auto* truth = std::get_if<bool>(&object)) return *truth ? 1 : 0;
  FailExpecting(Is<Tensor>(object)   ? "an integer known at compile time"
                : Is<double>(object) ? "an integer (// and int() give one)"
                                     : "an integer",
                role, object);
}

double ToReal(const Object& object, absl::string_view role) {
  if (const auto* real = std::get_if<double>(&object)) return *real;
  if (!IsInteger(object)) FailExpecting("a number known at compile time", role, object);
  return static_cast<double>(ToInteger(object, role));
}

bool ToCondition(const Object& object) {
  if (IsNumber(object)) return ToReal(object, "a condition") != 0;
  if (Is<None>(object)) return false;
  if (const auto* text = std::get_if<Text>(&object)) return !text->text.empty();
  if (const List* list = AsSequence(object)) return !list->items.empty();
  if (Is<const Closure*>(object) || Is<Checkpointed>(object) || Is<DType>(object)) return true;
  Fail("expected a condition known at compile time, found ", Describe(object),
       Is<Tensor>(object) ? "; choose between tensors with where, and combine masks with & | ~"
                          : "");
}

DType ToDType(const Object& object) {
  if (const auto* dtype = std::get_if<DType>(&object)) return *dtype;
  absl::string_view name;
  if (const auto* text = std::get_if<Text>(&object)) name = text->text;
  if (const auto* builtin = std::get_if<Builtin>(&object)) name = builtin->name;
  if (name == "float") return DType::kFloat64;
  if (name == "int") return DType::kInt64;
  if (const std::optional<DType> dtype = DTypeFromName(name)) return *dtype;
  FailExpecting("float32, float64, float16, bfloat16, int32, int64, uint8 or bool", "dtype",
                object);
}

Dims ToDims(const Object& object, absl::string_view role) {
  const List* list = AsSequence(object);
  if (list == nullptr) return {ToInteger(object, role)};
  if (Count(list->items) > kMaxRank) {
    FailExpecting(absl::StrCat("at most ", kMaxRank, " integers"), role, object);
  }
  Dims dims;
  for (const Object& item : list->items) dims.push_back(ToInteger(item, role));
  return dims;
}

std::vector<int64_t> ToIntegers(Context& context, const Object& object, absl::string_view role) {
  const List* list = AsSequence(object);
  if (list == nullptr) return {ToInteger(object, role)};
  context.ChargeItems(std::ssize(list->items));
  std::vector<int64_t> integers;
  integers.reserve(list->items.size());
  for (const Object& item : list->items) integers.push_back(ToInteger(item, role));
  return integers;
}

Tensor ToTensor(Context& context, const Object& object, absl::string_view role) {
  return ToTensorAtDepth(context, object, role, 0);
}

Tensor ToIndexTensor(Context& context, const Object& object, absl::string_view role) {
  const Tensor tensor = ToTensor(context, object, role);
  return tensor.weak && IsFloat(tensor.dtype) && tensor.element_count() == 0
             ? Convert(tensor, kWeakInteger)
             : tensor;
}

const List& ToItems(Context& context, const Object& object) {
  if (const List* list = AsSequence(object)) return *list;
  const auto* tensor = std::get_if<Tensor>(&object);
  if (tensor == nullptr || tensor->rank() == 0) {
    Fail("expected a list, a range or a tensor with rows, found ", Describe(object));
  }
  if (tensor->shape()[0] > kMaxListSize) Refuse("a list has more than ", kMaxListSize, " items");
  List* rows = context.NewList(List::Kind::kList);
  for (int64_t row = 0; row < tensor->shape()[0]; ++row) {
    context.Append(*rows, Squeeze(Narrow(*tensor, 0, row, 1), Dims{0}));
  }
  return *rows;
}

SliceBounds ToSliceBounds(const List& slice) {
  const auto bound = [&](int position) -> std::optional<int64_t> {
    if (Is<None>(slice.items[position])) return std::nullopt;
    return ToInteger(slice.items[position], "a slice");
  };
  return {bound(0), bound(1), bound(2)};
}

std::vector<IndexItem> ToIndex(Context& context, const Object& object) {
  const List* tuple = AsList(object, List::Kind::kTuple);
  if (tuple == nullptr) return {ToIndexItem(context, object)};
  // An item for each axis, a None for each axis of the result, and an ellipsis.
  constexpr int kMaxItems = 2 * kMaxRank + 1;
  if (Count(tuple->items) > kMaxItems) {
    FailExpecting(absl::StrCat("at most ", kMaxItems, " items"), "an index", object);
  }
  std::vector<IndexItem> items;
  items.reserve(tuple->items.size());
  for (const Object& item : tuple->items) items.push_back(ToIndexItem(context, item));
  return items;
}

}  // namespace gradwire::language

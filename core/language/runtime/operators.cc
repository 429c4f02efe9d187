#include "core/language/runtime/operators.h"

#include <algorithm>
#include <array>

#include "core/language/composites/elementwise.h"
#include "core/language/composites/indexing.h"
#include "core/language/composites/products.h"
#include "core/language/composites/views.h"
#include "core/language/error.h"
#include "core/language/runtime/conversions.h"
#include "core/language/runtime/numbers.h"

namespace gradwire::language {
namespace {

using enum Operator;

Tensor CombineTensors(Operator op, const Tensor& a, const Tensor& b) {
  switch (op) {
    case kAdd: return Binary(Elementwise::kAdd, a, b);
    case kSubtract: return Binary(Elementwise::kSubtract, a, b);
    case kMultiply: return Binary(Elementwise::kMultiply, a, b);
    case kDivide: return Binary(Elementwise::kDivide, a, b);
    case kFloorDivide: return Binary(Elementwise::kFloorDivide, a, b);
    case kModulo: return Binary(Elementwise::kModulo, a, b);
    case kPower: return Power(a, b);
    case kMatmul: return Matmul(a, b);
    case kBitAnd: return Binary(Elementwise::kAnd, a, b);
    case kBitOr: return Binary(Elementwise::kOr, a, b);
    case kEqual: return Binary(Elementwise::kEqual, a, b);
    case kNotEqual: return Binary(Elementwise::kNotEqual, a, b);
    case kLess: return Binary(Elementwise::kLess, a, b);
    case kLessEqual: return Binary(Elementwise::kLessEqual, a, b);
    case kGreater: return Binary(Elementwise::kLess, b, a);
    default: return Binary(Elementwise::kLessEqual, b, a);
  }
}

// Python's `is`, with equal numbers counted as the same.
bool AreSame(const Object& a, const Object& b) {
  if (a.index() != b.index()) return false;
  if (IsNumber(a)) return ToCondition(CombineNumbers(kEqual, a, b));
  if (Is<Text>(a)) return std::get<Text>(a).text.data() == std::get<Text>(b).text.data();
  if (Is<DType>(a)) return std::get<DType>(a) == std::get<DType>(b);
  if (Is<Tensor>(a)) return std::get<Tensor>(a).value.id() == std::get<Tensor>(b).value.id();
  if (Is<List*>(a)) return std::get<List*>(a) == std::get<List*>(b);
  if (Is<Builtin>(a)) return std::get<Builtin>(a).function == std::get<Builtin>(b).function;
  if (Is<const Closure*>(a)) return std::get<const Closure*>(a) == std::get<const Closure*>(b);
  return !Is<Prefix>(a) || std::get<Prefix>(a).name == std::get<Prefix>(b).name;
}

bool AreEqual(Context& context, const Object& a, const Object& b, int depth = 0) {
  context.Charge(2);
  if (Is<None>(a) || Is<None>(b)) return AreSame(a, b);
  if (Is<Tensor>(a) || Is<Tensor>(b)) {
    FailExpecting("a value known at compile time", "a comparison", Is<Tensor>(a) ? a : b);
  }
  if (IsNumber(a) && IsNumber(b)) return ToCondition(CombineNumbers(kEqual, a, b));
  if (Is<DType>(a) != Is<DType>(b)) return ToDType(a) == ToDType(b);
  const List* left = AsSequence(a);
  const List* right = AsSequence(b);
  if (left == nullptr || right == nullptr) return AreSame(a, b);
  if (depth == kMaxRank) Fail("expected at most ", kMaxRank, " levels of lists, found more");
  return std::equal(
      left->items.begin(), left->items.end(), right->items.begin(), right->items.end(),
      [&](const Object& x, const Object& y) { return AreEqual(context, x, y, depth + 1); });
}

bool Contains(Context& context, const Object& container, const Object& item) {
  const List* list = AsSequence(container);
  if (list == nullptr) FailExpecting("a list", "the right operand", container);
  return std::any_of(list->items.begin(), list->items.end(),
                     [&](const Object& other) { return AreEqual(context, item, other); });
}

List* Repeated(Context& context, const List& list, int64_t count) {
  List* result = context.NewList(list.kind);
  for (; count > 0 && !list.items.empty(); --count) context.Extend(*result, list);
  return result;
}

// Where neither operand is a tensor, and they aren't both numbers.
Object CombineOthers(Context& context, Operator op, const Object& a, const Object& b) {
  if (op == kEqual || op == kNotEqual) return AreEqual(context, a, b) == (op == kEqual);
  const List* left = AsSequence(a);
  const List* right = AsSequence(b);
  if (op == kAdd && left != nullptr && right != nullptr) {
    List* joined = Repeated(context, *left, 1);
    context.Extend(*joined, *right);
    return joined;
  }
  if (op == kMultiply && left != nullptr && IsInteger(b)) {
    return Repeated(context, *left, ToInteger(b, "a count"));
  }
  if (op == kMultiply && right != nullptr && IsInteger(a)) {
    return Repeated(context, *right, ToInteger(a, "a count"));
  }
  Fail("expected tensors or numbers, found ", Describe(a), " and ", Describe(b),
       left != nullptr || right != nullptr ? "; array(...) makes a tensor of a list" : "");
}

size_t PositionIn(const List& list, const Object& index) {
  const int64_t size = std::ssize(list.items);
  const int64_t position = ToInteger(index, "a list's index");
  if (position < -size || position >= size) {
    Fail("index ", position, " is out of range for a list of length ", size);
  }
  return position < 0 ? position + size : position;
}

Object GetListItem(Context& context, const List& list, const Object& index) {
  const List* slice = AsList(index, List::Kind::kSlice);
  if (slice == nullptr) return list.items[PositionIn(list, index)];
  const SliceBounds::Resolved range = ToSliceBounds(*slice).Resolve(std::ssize(list.items));
  List* part = context.NewList(list.kind);
  for (int64_t i = 0; i < range.count; ++i) {
    context.Append(*part, list.items[range.start + i * range.step]);
  }
  return part;
}

Object GetMember(Context& context, Prefix prefix, absl::string_view member) {
  const std::string name = absl::StrCat(prefix.name, ".", member);
  context.Charge(std::ssize(name));
  const std::optional<Object> found = context.bindings().Find(name);
  if (!found) context.bindings().FailUnbound(name);
  return *found;
}

}  // namespace

Object ApplyOperator(Context& context, Operator op, const Object& operand) {
  if (op == kNot) return !ToCondition(operand);
  if (IsNumber(operand)) {
    if (op != kInvert) return op == kNegate ? NegateNumber(operand) : operand;
    if (const auto* truth = std::get_if<bool>(&operand)) return !*truth;
    return ~ToInteger(operand, "the operand");
  }
  const Tensor x = ToTensor(context, operand, "the operand");
  return op == kPlus ? x : Unary(op == kNegate ? Elementwise::kNegate : Elementwise::kNot, x);
}

Object ApplyOperator(Context& context, Operator op, const Object& a, const Object& b) {
  if (op == kIs || op == kIsNot) return AreSame(a, b) == (op == kIs);
  if (op == kIn || op == kNotIn) return Contains(context, b, a) == (op == kIn);
  const bool with_none = (op == kEqual || op == kNotEqual) && (Is<None>(a) || Is<None>(b));
  if (op == kMatmul || ((Is<Tensor>(a) || Is<Tensor>(b)) && !with_none)) {
    const Tensor left = ToTensor(context, a, "the left operand");
    return CombineTensors(op, left, ToTensor(context, b, "the right operand"));
  }
  return IsNumber(a) && IsNumber(b) ? CombineNumbers(op, a, b) : CombineOthers(context, op, a, b);
}

Object GetItem(Context& context, const Object& object, const Object& index) {
  if (const List* list = AsSequence(object)) return GetListItem(context, *list, index);
  if (const auto* prefix = std::get_if<Prefix>(&object)) {
    return GetMember(context, *prefix, absl::StrCat(ToInteger(index, "a part of a name")));
  }
  const Tensor x = ToTensor(context, object, "indexing");
  return Index(x, ToIndex(context, index), context.place());
}

void SetItem(const Object& object, const Object& index, const Object& value) {
  if (Is<Tensor>(object)) Fail("a tensor never changes; write x = x.at[index].set(value)");
  List* list = AsList(object, List::Kind::kList);
  if (list == nullptr) FailExpecting("a list", "assigning to an item", object);
  list->items[PositionIn(*list, index)] = value;
}

Object UpdateItems(Context& context, const Object& object, const Object& index,
                   absl::string_view method, const Object& values) {
  // In the order of Write.
  static constexpr auto kMethods = std::to_array<absl::string_view>({"set", "add", "max", "min"});
  const auto* found = std::find(kMethods.begin(), kMethods.end(), method);
  if (found == kMethods.end()) {
    Fail("expected set, add, max or min after .at[...], found ", Quote(method),
         Suggestion(method, kMethods));
  }
  const Tensor x = ToTensor(context, object, ".at");
  const std::vector<IndexItem> items = ToIndex(context, index);
  return Update(x, items, static_cast<Write>(found - kMethods.begin()),
                ToTensor(context, values, "the values"), context.place());
}

Object GetAttribute(Context& context, const Object& object, absl::string_view name) {
  if (const auto* prefix = std::get_if<Prefix>(&object)) return GetMember(context, *prefix, name);
  if (!Is<Tensor>(object) && !IsNumber(object)) {
    Fail(Describe(object), " has no attribute ", Quote(name));
  }
  const Tensor x = ToTensor(context, object, "an attribute");
  if (name == "shape") return context.NewList(List::Kind::kTuple, x.shape());
  if (name == "ndim") return int64_t{x.rank()};
  if (name == "size") return x.element_count();
  if (name == "dtype") return x.dtype;
  if (name == "T") return Transpose(x, std::nullopt);
  if (name == "mT") return SwapAxes(x, -1, -2);
  Fail("expected shape, ndim, size, dtype, T, mT or a method's call, found the attribute ",
       Quote(name), Suggestion(name, {"shape", "ndim", "size", "dtype", "T", "mT"}));
}

}  // namespace gradwire::language

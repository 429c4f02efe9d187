// Python's own built-ins, which work at compile time, and `param`.
#include <algorithm>
#include <array>
#include <limits>

#include "absl/strings/numbers.h"
#include "core/language/error.h"
#include "core/language/functions/library.h"
#include "core/language/limits.h"
#include "core/language/runtime/conversions.h"
#include "core/language/runtime/numbers.h"

namespace gradwire::language {
namespace {

using Args = const Arguments&;

Object CallLen(Args args) {
  const Object& object = args["object"];
  if (const List* list = AsSequence(object)) return int64_t{std::ssize(list->items)};
  const auto* tensor = std::get_if<Tensor>(&object);
  if (tensor == nullptr || tensor->rank() == 0) {
    FailExpecting("a list or a tensor with rows", "its argument", object);
  }
  return tensor->shape()[0];
}

Object CallRange(Args args) {
  const int64_t start = args.has("stop") ? args.integer("start") : 0;
  const int64_t stop = args.has("stop") ? args.integer("stop") : ToInteger(args["start"], "stop");
  const int64_t step = args.integer("step", 1);
  const int64_t count = RangeSize(start, stop, step);
  if (count > kMaxListSize) Refuse("a list has more than ", kMaxListSize, " items");
  List* numbers = args.context().NewList(List::Kind::kList);
  for (int64_t i = 0, number = start; i < count; ++i) {
    if (i > 0) number += step;
    args.context().Append(*numbers, number);
  }
  return numbers;
}

Object CallInt(Args args) {
  const Object& number = args["number"];
  if (Is<Tensor>(number)) return AsType(args.tensor("number"), DType::kInt64);
  return TruncateNumber(number);
}

Object CallFloat(Args args) {
  const Object& number = args["number"];
  if (Is<Tensor>(number)) return ToFloat(args.tensor("number"));
  const auto* text = std::get_if<Text>(&number);
  if (text == nullptr) return args.real("number");
  args.context().Charge(std::ssize(text->text));
  double value = 0;
  if (!absl::SimpleAtod(text->text, &value)) FailExpecting("a number", "its argument", number);
  return value;
}

template <List::Kind Kind>
List* Copied(Args args) {
  List* copy = args.context().NewList(Kind);
  if (args.has("items")) args.context().Extend(*copy, ToItems(args.context(), args["items"]));
  return copy;
}

Object CallReversed(Args args) {
  List* copy = Copied<List::Kind::kList>(args);
  std::reverse(copy->items.begin(), copy->items.end());
  return copy;
}

Object CallZip(Args args) {
  Context& context = args.context();
  std::vector<const List*> lists;
  size_t count = args.rest("lists").empty() ? 0 : std::numeric_limits<size_t>::max();
  for (const Object& object : args.rest("lists")) {
    lists.push_back(&ToItems(context, object));
    count = std::min(count, lists.back()->items.size());
  }
  List* tuples = context.NewList(List::Kind::kList);
  for (size_t i = 0; i < count; ++i) {
    List* tuple = context.NewList(List::Kind::kTuple);
    for (const List* list : lists) context.Append(*tuple, list->items[i]);
    context.Append(*tuples, tuple);
  }
  return tuples;
}

Object CallEnumerate(Args args) {
  Context& context = args.context();
  const Object start = args.integer("start", 0);
  List* pairs = context.NewList(List::Kind::kList);
  for (const Object& item : ToItems(context, args["items"]).items) {
    const Object number = CombineNumbers(Operator::kAdd, start, int64_t{std::ssize(pairs->items)});
    context.Append(*pairs, context.NewList(List::Kind::kTuple, std::array{number, item}));
  }
  return pairs;
}

Object CallParam(Args args) {
  const auto* name = std::get_if<Text>(&args["name"]);
  if (name == nullptr) FailExpecting("a string", "name", args["name"]);
  args.context().Charge(std::ssize(name->text));
  const std::optional<Object> found = args.context().bindings().Find(name->text);
  if (!found) args.context().bindings().FailUnbound(name->text);
  return *found;
}

constexpr auto kPythonRows = std::to_array<FunctionRow>({
    {"len", "object", CallLen},
    {"range", "start, stop=, step=", CallRange},
    {"int", "number", CallInt},
    {"float", "number", CallFloat},
    {"list", "items=", [](Args args) -> Object { return Copied<List::Kind::kList>(args); }},
    {"tuple", "items=", [](Args args) -> Object { return Copied<List::Kind::kTuple>(args); }},
    {"reversed", "items", CallReversed},
    {"zip", "*lists", CallZip},
    {"enumerate", "items, start=", CallEnumerate},
    {"param", "name", CallParam},
});

}  // namespace

absl::Span<const FunctionRow> PythonFunctions() { return kPythonRows; }

}  // namespace gradwire::language

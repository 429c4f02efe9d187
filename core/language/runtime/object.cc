#include "core/language/runtime/object.h"

#include "absl/strings/str_cat.h"
#include "core/language/error.h"

namespace gradwire::language {
namespace {

struct Describer {
  std::string operator()(None /*unused*/) const { return "None"; }
  std::string operator()(bool value) const { return value ? "True" : "False"; }
  std::string operator()(int64_t value) const { return absl::StrCat("the integer ", value); }
  std::string operator()(double value) const { return absl::StrCat("the float ", value); }
  std::string operator()(Text text) const { return absl::StrCat("the string ", Quote(text.text)); }
  std::string operator()(DType dtype) const { return absl::StrCat("the dtype ", DTypeName(dtype)); }
  std::string operator()(Ellipsis /*unused*/) const { return "'...'"; }
  std::string operator()(const Tensor& x) const {
    return absl::StrCat("a tensor of ", DTypeName(x.dtype), " with shape ",
                        ShapeToString(x.shape()));
  }
  std::string operator()(const List* list) const {
    if (list->kind == List::Kind::kSlice) return "a slice";
    return absl::StrCat(list->kind == List::Kind::kTuple ? "a tuple" : "a list", " of length ",
                        list->items.size());
  }
  // Usually a parameter that shares a function's name, and that the call didn't bind.
  std::string operator()(Builtin builtin) const {
    return absl::StrCat("the function ", Quote(builtin.name), " (nothing is bound to that name)");
  }
  std::string operator()(const Closure* /*unused*/) const { return "a function"; }
  std::string operator()(Checkpointed /*unused*/) const { return "a function"; }
  std::string operator()(Library /*unused*/) const { return "a module"; }
  std::string operator()(Prefix prefix) const {
    return absl::StrCat(Quote(prefix.name), ", which is only the start of bound names");
  }
};

}  // namespace

List* AsSequence(const Object& object) {
  List* const* list = std::get_if<List*>(&object);
  return list != nullptr && (*list)->kind != List::Kind::kSlice ? *list : nullptr;
}

List* AsList(const Object& object, List::Kind kind) {
  List* const* list = std::get_if<List*>(&object);
  return list != nullptr && (*list)->kind == kind ? *list : nullptr;
}

Object FromConstant(const Constant& constant) {
  return std::visit([](auto value) { return Object(value); }, constant);
}

std::string Describe(const Object& object) { return std::visit(Describer(), object); }

}  // namespace gradwire::language

// The interpreter's part in `grad` and `checkpoint`.
#include "core/autodiff/marks.h"
#include "core/language/interpreter/interpreter.h"

namespace gradwire::language {

// Equal expressions are one node, and views and constants fold into their users. A gradient by an
// intermediate value would then count too many of its uses, or too few.
Object Interpreter::Identified(const Object& object) const {
  const auto* x = std::get_if<Tensor>(&object);
  if (!takes_gradients_ || x == nullptr || !IsFloat(x->dtype) || IsDistinct(x->value))
    return object;
  return x->With(Distinct(x->value));
}

Object Interpreter::MapFloats(const Object& object, absl::FunctionRef<Value(Value)> map) {
  const Descent descent(*this);
  if (const auto* x = std::get_if<Tensor>(&object)) {
    return IsFloat(x->dtype) && !x->weak ? x->With(map(x->value)) : object;
  }
  const List* list = AsSequence(object);
  if (list == nullptr) return object;
  List* mapped = context_.NewList(list->kind);
  for (const Object& item : list->items) context_.Append(*mapped, MapFloats(item, map));
  return mapped;
}

Object Interpreter::CallCheckpointed(const Object& function, CallArguments& arguments) {
  const Checkpoint checkpoint(context_.graph());
  const auto enter = [&](Value x) { return checkpoint.Enter(x); };
  for (Object& argument : arguments.positional) argument = MapFloats(argument, enter);
  for (auto& [keyword, argument] : arguments.keywords) argument = MapFloats(argument, enter);
  const bool has_entries = context_.graph().size() > checkpoint.start();
  const Object result = CallObject(function, arguments);
  return has_entries ? MapFloats(result, [&](Value y) { return checkpoint.Exit(y); }) : result;
}

}  // namespace gradwire::language

#include <algorithm>
#include <utility>

#include "core/language/error.h"
#include "core/language/functions/library.h"
#include "core/language/interpreter/interpreter.h"
#include "core/language/runtime/conversions.h"

namespace gradwire::language {
namespace {

const Object& OnlyArgument(absl::string_view function, const CallArguments& arguments) {
  if (arguments.positional.size() != 1 || !arguments.keywords.empty()) {
    Fail("expected one positional argument for ", function, ", found ",
         arguments.positional.size() + arguments.keywords.size(), " arguments");
  }
  return arguments.positional[0];
}

Object CallListMethod(Context& context, List& list, absl::string_view name,
                      const CallArguments& arguments) {
  if (name == "append") {
    context.Append(list, OnlyArgument(name, arguments));
  } else if (name == "extend") {
    context.Extend(list, ToItems(context, OnlyArgument(name, arguments)));
  } else {
    Fail("expected append or extend for a list's method, found ", Quote(name),
         Suggestion(name, {"append", "extend"}));
  }
  return None();
}

// float32(x), or Python's bool(n).
Object CallDType(Context& context, DType dtype, const CallArguments& arguments) {
  const Object& value = OnlyArgument(DTypeName(dtype), arguments);
  if (dtype == DType::kBool && !Is<Tensor>(value)) return ToCondition(value);
  return AsType(ToTensor(context, value, DTypeName(dtype)), dtype);
}

}  // namespace

Object Interpreter::MakeClosure(const Definition& definition) {
  Closure closure{.definition = &definition, .frame = frame_};
  context_.ChargeItems(2 + std::ssize(definition.defaults));
  for (const Expression* value : definition.defaults) closure.defaults.push_back(Evaluate(*value));
  for (Frame* frame = frame_; frame != nullptr && !frame->captured; frame = frame->parent) {
    frame->captured = true;
  }
  return &closures_.emplace_back(std::move(closure));
}

Object Interpreter::EvaluateCall(const Expression& call, const Object& left) {
  CallArguments arguments = EvaluateArguments(call);
  context_.set_location(call.location);
  return call.kind == Expression::Kind::kMethodCall ? CallMethod(*call.name, left, arguments)
                                                    : CallObject(left, arguments);
}

CallArguments Interpreter::EvaluateArguments(const Expression& call) {
  CallArguments arguments;
  for (const Expression* argument : absl::MakeConstSpan(call.operands).subspan(1)) {
    if (argument->kind == Expression::Kind::kKeyword) {
      arguments.keywords.emplace_back(*argument->name, Evaluate(*argument->operands[0]));
    } else if (argument->kind == Expression::Kind::kStarred) {
      const std::vector<Object>& items = EvaluateItems(*argument->operands[0]).items;
      context_.ChargeItems(std::ssize(items));
      arguments.positional.insert(arguments.positional.end(), items.begin(), items.end());
    } else {
      arguments.positional.push_back(Evaluate(*argument));
    }
  }
  return arguments;
}

Object Interpreter::CallMethod(absl::string_view name, const Object& object,
                               CallArguments& arguments) {
  if (Is<Library>(object)) return CallObject(GetLibraryAttribute(name), arguments);
  if (List* list = AsList(object, List::Kind::kList)) {
    return CallListMethod(context_, *list, name, arguments);
  }
  if (!Is<Tensor>(object) && !IsNumber(object)) {
    Fail(Describe(object), " has no method ", Quote(name));
  }
  const Object function = FindBuiltin(name).value_or(None());
  if (!Is<Builtin>(function) || !std::get<Builtin>(function).function->IsMethod()) {
    Fail("a tensor has no method ", Quote(name), Suggestion(name, BuiltinNames()));
  }
  arguments.positional.insert(arguments.positional.begin(), object);
  return CallObject(function, arguments);
}

Object Interpreter::CallObject(const Object& callee, CallArguments& arguments) {
  if (const auto* closure = std::get_if<const Closure*>(&callee)) {
    return CallClosure(**closure, arguments);
  }
  if (const auto* checkpointed = std::get_if<Checkpointed>(&callee)) {
    return CallCheckpointed(checkpointed->holder->items[0], arguments);
  }
  if (const auto* dtype = std::get_if<DType>(&callee)) {
    return End(CallDType(context_, *dtype, arguments));
  }
  const auto* builtin = std::get_if<Builtin>(&callee);
  if (builtin == nullptr) Fail("expected a function to call, found ", Describe(callee));
  Begin(builtin->name);
  return End(builtin->function->Call(context_, arguments));
}

Object Interpreter::CallClosure(const Closure& closure, const CallArguments& arguments) {
  context_.Charge(std::ssize(calls_) / 16);
  if (std::any_of(calls_.begin(), calls_.end(),
                  [&](const Call& call) { return call.closure == &closure; })) {
    Fail(Quote(*closure.definition->name),
         " calls itself; functions are inlined, so there is no recursion");
  }
  Frame* const previous = OpenFrame(closure.frame);
  BindParameters(closure, arguments);
  calls_.push_back({&closure, context_.location()});
  const bool returned = Execute(closure.definition->body) == Flow::kReturn;
  calls_.pop_back();
  CloseFrame(previous);
  return returned ? returned_ : None();
}

void Interpreter::BindParameters(const Closure& closure, const CallArguments& arguments) {
  const std::vector<Symbol>& parameters = closure.definition->parameters;
  const std::string& function = *closure.definition->name;
  context_.ChargeItems(std::ssize(parameters));
  if (arguments.positional.size() > parameters.size()) {
    Fail("expected at most ", parameters.size(), " arguments for ", Quote(function), ", found ",
         arguments.positional.size());
  }
  absl::flat_hash_map<Symbol, Object>& variables = frame_->variables;
  for (size_t i = 0; i < arguments.positional.size(); ++i) {
    variables.emplace(parameters[i], arguments.positional[i]);
  }
  for (const auto& [keyword, value] : arguments.keywords) {
    context_.Charge(std::ssize(parameters) / 4);
    const auto found = std::find_if(parameters.begin(), parameters.end(),
                                    [&name = keyword](Symbol symbol) { return *symbol == name; });
    if (found == parameters.end()) {
      std::vector<absl::string_view> names;
      names.reserve(parameters.size());
      for (const Symbol symbol : parameters) names.emplace_back(*symbol);
      Fail(Quote(function), " has no parameter ", Quote(keyword), Suggestion(keyword, names));
    }
    if (!variables.emplace(*found, value).second) {
      Fail("the argument ", Quote(keyword), " of ", Quote(function), " is given twice");
    }
  }
  const size_t required = parameters.size() - closure.defaults.size();
  for (size_t i = arguments.positional.size(); i < parameters.size(); ++i) {
    if (i >= required) {
      variables.emplace(parameters[i], closure.defaults[i - required]);
    } else if (!variables.contains(parameters[i])) {
      Fail("the argument ", Quote(*parameters[i]), " of ", Quote(function), " is missing");
    }
  }
}

}  // namespace gradwire::language

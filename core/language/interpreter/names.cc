// What a name means. As a value it is a variable, else what the call binds, else a built-in. Before
// "(" it is the first of those that is a function, so that a tensor may be called `std` or `norm`.
#include <algorithm>

#include "core/language/error.h"
#include "core/language/functions/library.h"
#include "core/language/interpreter/interpreter.h"

namespace gradwire::language {
namespace {

bool IsCallable(const Object& object) {
  return Is<const Closure*>(object) || Is<Checkpointed>(object) || Is<Builtin>(object) ||
         Is<DType>(object);
}

bool NextIs(Expression::Kind kind, absl::Span<const Expression* const> suffixes) {
  return !suffixes.empty() && suffixes.back()->kind == kind;
}

}  // namespace

const Object* Interpreter::FindInFrames(Symbol name) {
  for (const Frame* frame = frame_; frame != nullptr; frame = frame->parent) {
    const auto found = frame->variables.find(name);
    if (found != frame->variables.end()) return &found->second;
    context_.Charge(1);
  }
  return nullptr;
}

Object Interpreter::ReadName(const Expression& name, Suffixes& suffixes) {
  context_.set_location(name.location);
  if (NextIs(Expression::Kind::kCall, suffixes)) return ReadCallee(name);
  const Object* variable = FindInFrames(name.name);
  // `target = r + x @ target.w` leaves `target.w` within reach.
  const bool dotted =
      NextIs(Expression::Kind::kAttribute, suffixes) &&
      (variable == nullptr || Is<Tensor>(*variable)) &&
      context_.bindings().Knows(absl::StrCat(*name.name, ".", *suffixes.back()->name));
  if (dotted) return ReadBound(*name.name, suffixes);
  if (variable != nullptr) return *variable;
  context_.Charge(1 + std::ssize(*name.name) / 16);
  if (const std::optional<Object> bound = context_.bindings().Find(*name.name)) return *bound;
  if (const std::optional<Object> builtin = FindBuiltin(*name.name)) return *builtin;
  context_.bindings().FailUnbound(*name.name, VisibleNames());
}

// Takes attributes for as long as they lengthen a bound name, so `a` and `a.w` can both be bound.
Object Interpreter::ReadBound(absl::string_view first, Suffixes& suffixes) {
  std::string name(first);
  for (; NextIs(Expression::Kind::kAttribute, suffixes); suffixes.pop_back()) {
    std::string longer = absl::StrCat(name, ".", *suffixes.back()->name);
    context_.Charge(std::ssize(longer));
    if (!context_.bindings().Knows(longer)) break;
    name = std::move(longer);
  }
  return context_.bindings().Find(name).value_or(None());
}

Object Interpreter::ReadCallee(const Expression& name) {
  const Object* variable = FindInFrames(name.name);
  if (variable != nullptr && IsCallable(*variable)) return *variable;
  if (const std::optional<Object> builtin = FindBuiltin(*name.name)) return *builtin;
  if (variable != nullptr) return *variable;
  if (const std::optional<Object> bound = context_.bindings().Find(*name.name)) return *bound;
  Fail("there is no function ", Quote(*name.name), Suggestion(*name.name, VisibleNames()));
}

std::vector<absl::string_view> Interpreter::VisibleNames() const {
  std::vector<absl::string_view> names;
  for (const Frame* frame = frame_; frame != nullptr; frame = frame->parent) {
    for (const auto& [name, value] : frame->variables) names.emplace_back(*name);
  }
  std::sort(names.begin(), names.end());
  names.insert(names.end(), BuiltinNames().begin(), BuiltinNames().end());
  return names;
}

}  // namespace gradwire::language

#include <algorithm>

#include "core/language/error.h"
#include "core/language/interpreter/interpreter.h"
#include "core/language/runtime/conversions.h"
#include "core/language/runtime/operators.h"

namespace gradwire::language {
namespace {

[[noreturn]] void FailOnUnused(Context& context, const Expression& expression) {
  context.set_location(expression.location);
  Fail("this value is never used; assign it to a name, as in loss = ...");
}

}  // namespace

Interpreter::Flow Interpreter::Execute(const Block& block) {
  const Descent descent(*this);
  for (const Statement* statement : block) {
    context_.Charge(1);
    if (const Flow flow = Execute(*statement); flow != Flow::kNext) return flow;
  }
  return Flow::kNext;
}

Interpreter::Flow Interpreter::Execute(const Statement& statement) {
  const std::vector<const Expression*>& parts = statement.expressions;
  switch (statement.kind) {
    case Statement::Kind::kExpression: ExecuteExpression(*parts[0]); break;
    case Statement::Kind::kAssign: {
      const Object value = Evaluate(*parts.back());
      for (size_t i = 0; i + 1 < parts.size(); ++i) Assign(*parts[i], value);
      SetLastValue(value);
      break;
    }
    case Statement::Kind::kAugment: ExecuteAugment(*parts[0]); break;
    case Statement::Kind::kReturn: returned_ = Evaluate(*parts[0]); return Flow::kReturn;
    case Statement::Kind::kFor: return ExecuteFor(statement);
    case Statement::Kind::kIf: return ExecuteIf(statement);
    case Statement::Kind::kBreak: return Flow::kBreak;
    case Statement::Kind::kContinue: return Flow::kContinue;
    case Statement::Kind::kPass: break;
  }
  return Flow::kNext;
}

Interpreter::Flow Interpreter::ExecuteFor(const Statement& loop) {
  const List& list = EvaluateItems(*loop.expressions[1]);
  // NOLINTNEXTLINE(modernize-loop-convert): the body may append to the list.
  for (size_t i = 0; i < list.items.size(); ++i) {
    Assign(*loop.expressions[0], Object(list.items[i]));
    const Flow flow = Execute(loop.blocks[0]);
    if (flow == Flow::kReturn) return flow;
    if (flow == Flow::kBreak) break;
  }
  return Flow::kNext;
}

Interpreter::Flow Interpreter::ExecuteIf(const Statement& choice) {
  for (size_t i = 0; i < choice.blocks.size(); ++i) {
    if (i == choice.expressions.size() || EvaluateCondition(*choice.expressions[i])) {
      return Execute(choice.blocks[i]);
    }
  }
  return Flow::kNext;
}

void Interpreter::ExecuteAugment(const Expression& binary) {
  const Object left = Evaluate(*binary.operands[0]);
  const Object right = Evaluate(*binary.operands[1]);
  List* list = AsList(left, List::Kind::kList);
  if (const List* items = AsSequence(right); list && items && binary.op == Operator::kAdd) {
    context_.set_location(binary.location);
    return context_.Extend(*list, *items);
  }
  const Object value = Operate(binary, left, right);
  Assign(*binary.operands[0], value);
  SetLastValue(value);
}

void Interpreter::ExecuteExpression(const Expression& expression) {
  const Object value = Evaluate(expression);
  if (Is<None>(value) || Is<Text>(value) || Is<Ellipsis>(value)) return;
  if (context_.set_links() == nullptr || !calls_.empty()) FailOnUnused(context_, expression);
  SetLastValue(value);
  bare_result_ = &expression;
}

void Interpreter::SetLastValue(const Object& value) {
  if (!calls_.empty()) return;
  if (bare_result_ != nullptr) FailOnUnused(context_, *bare_result_);
  last_value_ = value;
}

void Interpreter::Assign(const Expression& target, const Object& value) {
  context_.ChargeItems(1);
  if (target.kind == Expression::Kind::kName) {
    frame_->variables[target.name] = Identified(value);
  } else if (target.kind == Expression::Kind::kSubscript) {
    const Object container = Evaluate(*target.operands[0]);
    const Object index = Evaluate(*target.operands[1]);
    context_.set_location(target.location);
    SetItem(container, index, value);
  } else {
    Unpack(target, value);
  }
}

void Interpreter::Unpack(const Expression& targets, const Object& value) {
  const Descent descent(*this);
  const auto is_starred = [](const Expression* target) {
    return target->kind == Expression::Kind::kStarred;
  };
  context_.set_location(targets.location);
  const std::vector<Object> items = ToItems(context_, value).items;
  const bool has_star = std::any_of(targets.operands.begin(), targets.operands.end(), is_starred);
  const size_t wanted = targets.operands.size() - (has_star ? 1 : 0);
  if (has_star ? items.size() < wanted : items.size() != wanted) {
    Fail("expected ", has_star ? "at least " : "", wanted, " values to unpack, found ",
         items.size());
  }
  absl::Span<const Object> rest = items;
  for (const Expression* target : targets.operands) {
    const size_t taken = is_starred(target) ? items.size() - wanted : 1;
    if (is_starred(target)) {
      Assign(*target->operands[0], context_.NewList(List::Kind::kList, rest.first(taken)));
    } else {
      Assign(*target, rest[0]);
    }
    rest.remove_prefix(taken);
  }
}

}  // namespace gradwire::language

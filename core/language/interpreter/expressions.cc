#include "core/language/error.h"
#include "core/language/functions/library.h"
#include "core/language/interpreter/interpreter.h"
#include "core/language/runtime/conversions.h"
#include "core/language/runtime/operators.h"

namespace gradwire::language {

using Kind = Expression::Kind;

Object Interpreter::Evaluate(const Expression& expression) {
  context_.set_location(expression.location);
  const Descent descent(*this);
  if (expression.IsSuffix() || expression.kind == Kind::kName) return EvaluateSuffixes(expression);
  switch (expression.kind) {
    case Kind::kConstant: return FromConstant(expression.constant);
    case Kind::kString: return Text{*expression.name};
    case Kind::kNone: return None();
    case Kind::kEllipsis: return Ellipsis();
    case Kind::kTuple: return EvaluateList(expression, List::Kind::kTuple);
    case Kind::kList: return EvaluateList(expression, List::Kind::kList);
    case Kind::kSlice: return EvaluateList(expression, List::Kind::kSlice);
    case Kind::kUnary: return EvaluateUnary(expression);
    case Kind::kConditional:
      return Evaluate(*expression.operands[EvaluateCondition(*expression.operands[0]) ? 1 : 2]);
    case Kind::kComparison: return EvaluateComparison(expression);
    case Kind::kLambda: return MakeClosure(*expression.definition);
    case Kind::kComprehension: return EvaluateComprehension(expression, List::Kind::kList);
    case Kind::kGenerator: return EvaluateComprehension(expression, List::Kind::kGenerator);
    default: Fail("'*' unpacks only among the items of a list, a tuple or a call");
  }
}

Object Interpreter::EvaluateSuffixes(const Expression& last) {
  Suffixes suffixes;
  const Expression* first = &last;
  for (; first->IsSuffix(); first = first->operands[0]) suffixes.push_back(first);
  Object value = first->kind == Kind::kName ? ReadName(*first, suffixes) : Evaluate(*first);
  for (; !suffixes.empty(); suffixes.pop_back()) value = EvaluateSuffix(*suffixes.back(), value);
  return value;
}

Object Interpreter::EvaluateSuffix(const Expression& suffix, const Object& left) {
  context_.set_location(suffix.location);
  context_.Charge(1);
  switch (suffix.kind) {
    case Kind::kBinary:
    case Kind::kSubscript: return Operate(suffix, left, Evaluate(*suffix.operands[1]));
    case Kind::kAnd:
    case Kind::kOr:
      return ToCondition(left) == (suffix.kind == Kind::kOr) ? left : Evaluate(*suffix.operands[1]);
    case Kind::kAttribute:
      return Is<Library>(left) ? GetLibraryAttribute(*suffix.name)
                               : GetAttribute(context_, left, *suffix.name);
    case Kind::kUpdate: return EvaluateUpdate(suffix, left);
    default: return EvaluateCall(suffix, left);
  }
}

Object Interpreter::Operate(const Expression& at, const Object& left, const Object& right) {
  context_.set_location(at.location);
  if (at.kind == Kind::kSubscript) return End(GetItem(context_, left, right));
  Begin(SpellingOf(at.op));
  return End(ApplyOperator(context_, at.op, left, right));
}

Object Interpreter::EvaluateUpdate(const Expression& update, const Object& left) {
  const Object index = Evaluate(*update.operands[1]);
  const Object values = Evaluate(*update.operands[2]);
  context_.set_location(update.location);
  return UpdateItems(context_, left, index, *update.name, values);
}

Object Interpreter::EvaluateUnary(const Expression& unary) {
  const Object operand = Evaluate(*unary.operands[0]);
  context_.set_location(unary.location);
  Begin(SpellingOf(unary.op));
  return End(ApplyOperator(context_, unary.op, operand));
}

// `a < b < c` is `a < b and b < c`.
Object Interpreter::EvaluateComparison(const Expression& comparison) {
  Object left = Evaluate(*comparison.operands[0]);
  for (size_t i = 1;; ++i) {
    const Expression& link = *comparison.operands[i];
    const Object right = Evaluate(*link.operands[0]);
    const Object result = Operate(link, left, right);
    if (i + 1 == comparison.operands.size() || !ToCondition(result)) return result;
    left = right;
  }
}

Object Interpreter::EvaluateList(const Expression& display, List::Kind kind) {
  List* list = context_.NewList(kind);
  for (const Expression* item : display.operands) {
    if (item->kind == Kind::kStarred && kind != List::Kind::kSlice) {
      context_.Extend(*list, EvaluateItems(*item->operands[0]));
    } else {
      context_.Append(*list, Evaluate(*item));
    }
  }
  return list;
}

Object Interpreter::EvaluateComprehension(const Expression& loop, List::Kind kind) {
  List* items = context_.NewList(kind);
  Frame* const previous = OpenFrame(frame_);
  RunClauses(loop, 1, *items);
  CloseFrame(previous);
  return items;
}

void Interpreter::RunClauses(const Expression& loop, size_t next, List& items) {
  const Descent descent(*this);
  if (next == loop.operands.size()) return context_.Append(items, Evaluate(*loop.operands[0]));
  const Expression& clause = *loop.operands[next];
  if (clause.kind == Kind::kIfClause) {
    if (EvaluateCondition(*clause.operands[0])) RunClauses(loop, next + 1, items);
    return;
  }
  const List& list = EvaluateItems(*clause.operands[1]);
  // NOLINTNEXTLINE(modernize-loop-convert): the later clauses may append to the list.
  for (size_t i = 0; i < list.items.size(); ++i) {
    Assign(*clause.operands[0], Object(list.items[i]));
    RunClauses(loop, next + 1, items);
  }
}

bool Interpreter::EvaluateCondition(const Expression& condition) {
  const Object value = Evaluate(condition);
  context_.set_location(condition.location);
  return ToCondition(value);
}

const List& Interpreter::EvaluateItems(const Expression& expression) {
  const Object value = Evaluate(expression);
  context_.set_location(expression.location);
  return ToItems(context_, value);
}

}  // namespace gradwire::language

#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/language/runtime/context.h"
#include "core/language/syntax/tree.h"

namespace gradwire::language {

// The variables of the top level, of one call, or of one comprehension.
struct Frame {
  Frame* parent = nullptr;  // The frame around this one in the text.
  absl::flat_hash_map<Symbol, Object> variables;
  bool captured = false;  // By a closure, so that it must outlive its call.
};

struct Closure {
  const Definition* definition = nullptr;
  Frame* frame = nullptr;
  std::vector<Object> defaults;
};

// Runs a module once. Numbers, lists and control flow are worked out on the spot, and operations on
// tensors add to the context's graph. A mistake throws a GraphError and leaves the interpreter
// where it was, for Explain.
class Interpreter {
 public:
  // The context must outlive this.
  explicit Interpreter(Context& context) : context_(context), frames_(1), frame_(&frames_[0]) {}

  void Run(const Module& module);
  // Null where the top level didn't assign it.
  const Object* FindVariable(Symbol name) const;
  // Of the last assignment or bare expression that ran outside any function.
  const Object& last_value() const { return last_value_; }
  // Adds the place of a failure, what was being done there, and the calls that led to it.
  absl::Status Explain(const absl::Status& error, const Source& source) const;

 private:
  enum class Flow : uint8_t { kNext, kBreak, kContinue, kReturn };

  struct Call {
    const Closure* closure;
    Location location;
  };

  // Suffixes yet to be applied, the next one last.
  using Suffixes = absl::InlinedVector<const Expression*, 4>;

  // Counts one level of recursion for as long as it lives, and refuses one too many.
  class Descent {
   public:
    explicit Descent(Interpreter& interpreter);
    Descent(const Descent&) = delete;
    Descent& operator=(const Descent&) = delete;
    ~Descent() { --interpreter_.depth_; }

   private:
    Interpreter& interpreter_;
  };

  // statements.cc
  Flow Execute(const Block& block);
  Flow Execute(const Statement& statement);
  Flow ExecuteFor(const Statement& loop);
  Flow ExecuteIf(const Statement& choice);
  void ExecuteAugment(const Expression& binary);
  void ExecuteExpression(const Expression& expression);
  void SetLastValue(const Object& value);
  void Assign(const Expression& target, const Object& value);
  void Unpack(const Expression& targets, const Object& value);

  // expressions.cc
  Object Evaluate(const Expression& expression);
  Object EvaluateSuffixes(const Expression& last);
  Object EvaluateSuffix(const Expression& suffix, const Object& left);
  Object EvaluateUpdate(const Expression& update, const Object& left);
  Object EvaluateUnary(const Expression& unary);
  Object EvaluateComparison(const Expression& comparison);
  Object EvaluateList(const Expression& display, List::Kind kind);
  Object EvaluateComprehension(const Expression& loop, List::Kind kind);
  void RunClauses(const Expression& loop, size_t next, List& items);
  bool EvaluateCondition(const Expression& condition);
  const List& EvaluateItems(const Expression& expression);
  Object Operate(const Expression& at, const Object& left, const Object& right);

  // names.cc
  const Object* FindInFrames(Symbol name);
  Object ReadName(const Expression& name, Suffixes& suffixes);
  Object ReadCallee(const Expression& name);
  Object ReadBound(absl::string_view first, Suffixes& suffixes);
  std::vector<absl::string_view> VisibleNames() const;

  // calls.cc
  Object MakeClosure(const Definition& definition);
  Object EvaluateCall(const Expression& call, const Object& left);
  CallArguments EvaluateArguments(const Expression& call);
  Object CallMethod(absl::string_view name, const Object& object, CallArguments& arguments);
  Object CallObject(const Object& callee, CallArguments& arguments);
  Object CallClosure(const Closure& closure, const CallArguments& arguments);
  void BindParameters(const Closure& closure, const CallArguments& arguments);

  // derivatives.cc
  // A tensor that `grad` can tell from every other, in a program that may call it.
  Object Identified(const Object& object) const;
  // The same object with other values in its float tensors, through any lists.
  Object MapFloats(const Object& object, absl::FunctionRef<Value(Value)> map);
  Object CallCheckpointed(const Object& function, CallArguments& arguments);

  // interpreter.cc
  // Returns the frame to go back to.
  Frame* OpenFrame(Frame* parent);
  void CloseFrame(Frame* previous);
  // Brackets an operator or a built-in function, so that a failure can name it.
  void Begin(absl::string_view activity) { activity_ = activity; }
  Object End(const Object& result);

  Context& context_;
  std::deque<Frame> frames_;
  std::deque<Closure> closures_;
  Frame* frame_;
  std::vector<Call> calls_;
  Object returned_;
  Object last_value_;
  const Expression* bare_result_ = nullptr;  // Where that is a bare expression.
  absl::string_view activity_;
  int depth_ = 0;
  bool takes_gradients_ = false;
};

}  // namespace gradwire::language

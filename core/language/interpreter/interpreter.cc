#include "core/language/interpreter/interpreter.h"

#include "absl/functional/bind_front.h"
#include "absl/strings/ascii.h"
#include "core/language/error.h"
#include "core/language/limits.h"

namespace gradwire::language {

Interpreter::Descent::Descent(Interpreter& interpreter) : interpreter_(interpreter) {
  if (interpreter.depth_ >= kMaxUnrollDepth) {
    Refuse("calls, blocks and brackets nest more than ", kMaxUnrollDepth, " deep");
  }
  interpreter.context_.Charge(1);
  ++interpreter.depth_;
}

void Interpreter::Run(const Module& module) {
  takes_gradients_ = module.symbols.contains("grad");
  context_.set_caller(absl::bind_front(&Interpreter::CallObject, this));
  Execute(module.body);
}

const Object* Interpreter::FindVariable(Symbol name) const {
  const auto found = frames_[0].variables.find(name);
  return found == frames_[0].variables.end() ? nullptr : &found->second;
}

absl::Status Interpreter::Explain(const absl::Status& error, const Source& source) const {
  std::string prefix;
  if (!activity_.empty()) {
    const bool is_operator = !absl::ascii_isalpha(activity_[0]);
    prefix = absl::StrCat(is_operator ? "operator " : "", activity_, ": ");
  }
  std::string message(
      source.Annotate({error.code(), absl::StrCat(prefix, error.message())}, context_.location())
          .message());
  constexpr size_t kMaxShown = 8;
  for (size_t i = 0; i < calls_.size() && i < kMaxShown; ++i) {
    const Call& call = calls_[calls_.size() - 1 - i];
    absl::StrAppend(&message, "\n  in ", Quote(*call.closure->definition->name), ", called at ",
                    call.location.ToString());
  }
  if (calls_.size() > kMaxShown) {
    absl::StrAppend(&message, "\n  and ", calls_.size() - kMaxShown, " more calls");
  }
  return {error.code(), message};
}

Frame* Interpreter::OpenFrame(Frame* parent) {
  context_.ChargeItems(3);
  return std::exchange(frame_, &frames_.emplace_back(Frame{.parent = parent}));
}

void Interpreter::CloseFrame(Frame* previous) {
  if (!frame_->captured && frame_ == &frames_.back()) frames_.pop_back();
  frame_ = previous;
}

Object Interpreter::End(const Object& result) {
  if (const auto* tensor = std::get_if<Tensor>(&result); tensor && tensor->rank() > kMaxRank) {
    Fail("expected a result with at most ", kMaxRank, " axes, found shape ",
         ShapeToString(tensor->shape()));
  }
  if (List* made = takes_gradients_ && !activity_.empty() ? AsSequence(result) : nullptr) {
    for (Object& item : made->items) item = Identified(item);
  }
  activity_ = {};
  return Identified(result);
}

}  // namespace gradwire::language

#include "core/language/program.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "core/base/status.h"
#include "core/language/error.h"
#include "core/language/functions/library.h"
#include "core/language/interpreter/interpreter.h"
#include "core/language/limits.h"
#include "core/language/prelude.h"
#include "core/language/runtime/conversions.h"
#include "core/language/syntax/parser.h"

namespace gradwire {
namespace language {
namespace {

class ParsedProgram final : public Program {
 public:
  ParsedProgram(absl::string_view text, std::shared_ptr<const Prelude> prelude)
      : source_(text), module_(ParseModule(source_)), prelude_(std::move(prelude)) {
    // Its value would be dropped, and the model's own output taken for the loss.
    if (prelude_ && !module_->body.empty() &&
        module_->body.back()->kind == Statement::Kind::kExpression) {
      Fail(
          "the text after the model ends in an expression, whose value has no name: write `loss = "
          "...`");
    }
    variables_ = model().outputs;
    of_model_alone_.insert(variables_.begin(), variables_.end());
    for (const auto& [name, update] : model().training_updates) of_model_alone_.insert(update);
    for (const std::string& name : module_->variables) {
      if (of_model_alone_.erase(name) == 0) variables_.push_back(name);
    }
  }

  const std::vector<std::string>& variables() const override { return variables_; }
  const ModelInterface& model() const final { return prelude_ ? prelude_->interface() : no_model_; }

  absl::StatusOr<Trace> Unroll(const Scope& scope,
                               absl::Span<const std::string> outputs) const override {
    Trace trace;
    GW_RETURN_IF_ERROR(CatchErrors([&] { return Fill(trace, scope, outputs, nullptr); }));
    return trace;
  }

  absl::StatusOr<EntryTrace> UnrollEntry(const Scope& scope,
                                         absl::Span<const std::string> outputs) const override {
    EntryTrace trace;
    GW_RETURN_IF_ERROR(CatchErrors([&] { return Fill(trace, scope, outputs, &trace.links); }));
    if (trace.seed) {
      return absl::InvalidArgumentError("an expression of sets cannot draw random numbers");
    }
    return trace;
  }

  std::string Annotate(const std::string& message, const Trace::Place& place) const override {
    if (const std::optional<int> step = Prelude::StepAt({place.line, place.column})) {
      return absl::StrCat(prelude_->DescribeStep(*step), ": ", message);
    }
    const absl::Status error = absl::UnknownError(message);
    return std::string(source_.Annotate(error, {place.line, place.column}).message());
  }

 private:
  absl::Status Fill(Trace& trace, const Scope& scope, absl::Span<const std::string> outputs,
                    SetLinks* links) const {
    trace.graph = std::make_unique<Graph>();
    Context context(scope, *trace.graph, links);
    Interpreter interpreter(context);
    if (prelude_) RunPrelude(context);
    // So a model with a loss attached can still predict without labels.
    const auto is_models = [&](const std::string& name) { return of_model_alone_.contains(name); };
    try {
      if (!prelude_ || !absl::c_all_of(outputs, is_models)) interpreter.Run(*module_);
    } catch (const GraphError& error) {
      return interpreter.Explain(error.status(), source_);
    }
    trace.places = context.TakePlaces();
    for (const std::string& name : outputs) {
      const Object object = FindOutput(context, interpreter, name);
      const std::string role = name.empty() ? "the result" : "the output " + Quote(name);
      const Tensor output = ToTensor(context, object, role);
      if (output.rank() > kMaxRank) FailExpecting("fewer axes", role, output);
      trace.outputs.push_back(links == nullptr ? ToStored(output) : output.value);
    }
    trace.inputs = context.bindings().TakeInputs();
    trace.steps = context.steps();
    trace.seed = context.random().seed();
    return absl::OkStatus();
  }

  // A tape needs the same ids for the model's nodes, whether or not the text runs after them.
  void RunPrelude(Context& context) const {
    prelude_->Run(context);
    for (const std::string& name : model().outputs) {
      ToStored(std::get<Tensor>(*context.bindings().Find(name)));
    }
    context.set_location({});
  }

  Object FindOutput(Context& context, const Interpreter& interpreter,
                    const std::string& name) const {
    const auto symbol = module_->symbols.find(name);
    if (symbol != module_->symbols.end()) {
      if (const Object* variable = interpreter.FindVariable(&*symbol)) return *variable;
    }
    if (context.set_links() != nullptr && name.empty()) return interpreter.last_value();
    if (context.set_links() != nullptr || of_model_alone_.contains(name)) {
      if (const std::optional<Object> bound = context.bindings().Find(name)) return *bound;
    }
    FailOnMissingOutput(name);
  }

  [[noreturn]] void FailOnMissingOutput(absl::string_view name) const {
    const std::vector<absl::string_view> names(variables().begin(), variables().end());
    if (std::find(names.begin(), names.end(), name) != names.end()) {
      Fail("the output ", Quote(name), " is assigned only on lines that didn't run");
    }
    Fail("the graph has no variable ", Quote(name), " to output; it assigns ",
         names.empty() ? "nothing" : QuoteSome(names), Suggestion(name, names));
  }

  Source source_;
  std::unique_ptr<const Module> module_;
  std::shared_ptr<const Prelude> prelude_;
  const ModelInterface no_model_;
  std::vector<std::string> variables_;
  absl::flat_hash_set<std::string> of_model_alone_;  // The outputs that the text doesn't assign.
};

}  // namespace
}  // namespace language

absl::StatusOr<std::shared_ptr<const Program>> Program::Parse(
    absl::string_view text, std::shared_ptr<const language::Prelude> prelude) {
  return CatchErrors([&]() -> absl::StatusOr<std::shared_ptr<const Program>> {
    if (std::ssize(text) > language::kMaxTextBytes) {
      language::Refuse("the text has ", text.size(), " bytes, more than ", language::kMaxTextBytes);
    }
    return std::make_shared<const language::ParsedProgram>(text, std::move(prelude));
  });
}

std::optional<bool> TrainingOf(const std::map<std::string, Constant>& constants) {
  const auto found = constants.find("training");
  if (found == constants.end()) return std::nullopt;
  return std::visit([](auto value) { return value != 0; }, found->second);
}

std::vector<std::string> FunctionNames() {
  std::vector<std::string> names;
  for (const absl::string_view name : language::BuiltinNames()) {
    const language::Object object = language::FindBuiltin(name).value_or(language::None());
    if (language::Is<language::Builtin>(object)) names.emplace_back(name);
  }
  return names;
}

}  // namespace gradwire

// The commands that work on whole sets: combine and step.
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/cli/arguments.h"
#include "client/cli/commands.h"
#include "client/cli/graph_source.h"
#include "client/cli/invocation.h"
#include "client/cli/objects.h"
#include "client/formats/elements.h"
#include "client/formats/text.h"

namespace gradwire::client {
namespace {

struct Combination {
  Expression expression;
  Matching matching;
  bool has_gradients = false;
};

absl::Status AddOperand(Invocation& invocation, const Argument& argument,
                        Combination& combination) {
  Expression& expression = combination.expression;
  if (argument.name.empty()) return UsageError("each operand needs a name: write NAME=VALUE");
  if (const std::optional<Tensor> number = argument.Number()) {
    if (number->dtype() == Dtype::kFloat64) {
      expression.operands.emplace_back(argument.name, DoubleAt(*number, 0));
    } else if (!expression.constants.emplace(argument.name, ToConstant(*number)).second) {
      return UsageError("the name ", Quoted(argument.name), " comes twice");
    }
  } else if (!argument.object.empty()) {
    ASSIGN_OR_RETURN(const FoundObject found, invocation.Find(argument.object));
    ASSIGN_OR_RETURN(const Set set, ObjectAsSet(found));
    expression.operands.emplace_back(argument.name, set);
    combination.has_gradients |= set.holds_gradients();
  } else if (argument.tensors.empty() || argument.tensors.front().first.empty()) {
    return UsageError("the operand ", Quoted(argument.name),
                      " must be an @OBJECT, a file of named tensors or a number");
  } else {
    ASSIGN_OR_RETURN(const Client client, invocation.Connect());
    ASSIGN_OR_RETURN(const Parameters uploaded, client.CreateParameters(argument.tensors));
    expression.operands.emplace_back(argument.name, uploaded);
    // A file's tensors have no identity.
    if (invocation.options().match.empty()) combination.matching.match = Match::kName;
  }
  return absl::OkStatus();
}

absl::StatusOr<Combination> ReadCombination(Invocation& invocation) {
  const CommandOptions& options = invocation.options();
  Combination combination;
  ASSIGN_OR_RETURN(combination.expression.text, ReadProgramText(options.subject));
  ASSIGN_OR_RETURN(const std::vector<Argument> arguments, ReadArguments(options.arguments));
  for (const Argument& argument : arguments) {
    RETURN_IF_ERROR(AddOperand(invocation, argument, combination));
  }
  if (options.match == "name") combination.matching.match = Match::kName;
  if (options.join == "union") combination.matching.join = Join::kUnion;
  if (options.join == "intersection") combination.matching.join = Join::kIntersection;
  return combination;
}

absl::StatusOr<Set> RunCombination(Invocation& invocation, const Combination& combination) {
  const CommandOptions& options = invocation.options();
  CombineOptions settings{.match = combination.matching.match, .join = combination.matching.join};
  if (!options.weight.empty() && !absl::SimpleAtod(options.weight, &settings.weight.emplace())) {
    return UsageError("--weight ", Quoted(options.weight), " is not a number");
  }
  if (!options.name.empty()) {
    ASSIGN_OR_RETURN(settings.name, ObjectName(options.name));
  }
  if (!options.into.empty()) {
    ASSIGN_OR_RETURN(const FoundObject found, invocation.Find(options.into));
    ASSIGN_OR_RETURN(settings.into, ObjectAsSet(found));
  }
  ASSIGN_OR_RETURN(const Client client, invocation.Connect());
  if (settings.into ? settings.into->holds_gradients() : combination.has_gradients) {
    return client.Combine<GradientSet>(combination.expression, settings);
  }
  return client.Combine<Parameters>(combination.expression, settings);
}

absl::StatusOr<StepOptions> ReadStepOptions(const CommandOptions& options) {
  StepOptions step{.average = options.average, .clear = options.clear};
  ASSIGN_OR_RETURN(step.transform.text, ReadProgramText(options.transform));
  if (options.non_finite == "refuse") step.non_finite = NonFinite::kRefuse;
  if (options.non_finite == "skip") step.non_finite = NonFinite::kSkip;
  for (const std::string& text : options.arguments) {
    ASSIGN_OR_RETURN(const Argument argument, ReadArgument(text));
    const std::optional<Tensor> number = argument.Number();
    if (!number || argument.name.empty()) {
      return UsageError(Quoted(text), " is not a setting such as lr=0.01 or nesterov=true");
    }
    if (!step.settings.emplace(argument.name, DoubleAt(*number, 0)).second) {
      return UsageError("the setting ", Quoted(argument.name), " comes twice");
    }
  }
  return step;
}

absl::StatusOr<GradientSet> OpenGradients(Invocation& invocation, const FoundObject& stepped) {
  const std::string& reference = invocation.options().gradients;
  if (absl::StartsWith(reference, "@") || !FormatOfPath(reference)) {
    ASSIGN_OR_RETURN(const FoundObject found, invocation.Find(reference));
    return ObjectAs<GradientSet, GradientsInfo>(found);
  }
  ASSIGN_OR_RETURN(const Parameters parameters, ObjectAs<Parameters, ParametersInfo>(stepped));
  ASSIGN_OR_RETURN(const Argument file, ReadArgument(reference));
  ASSIGN_OR_RETURN(const NamedTensors tensors, GatherTensors({file}));
  GradientEntries entries;
  for (const auto& [name, tensor] : tensors) {
    ASSIGN_OR_RETURN(entries[name], ToFloats(tensor));
  }
  return parameters.CreateGradients(entries);
}

// The optimizer has only the rule's defaults, so that each command line says all that it does.
absl::StatusOr<StepResult> StepParameters(Invocation& invocation, const FoundObject& stepped,
                                          const GradientSet& gradients, const StepOptions& step) {
  ASSIGN_OR_RETURN(const Parameters parameters, ObjectAs<Parameters, ParametersInfo>(stepped));
  if (stepped.name.empty()) {
    return UsageError("parameters without a name cannot keep a rule's state: step an optimizer");
  }
  const std::string rule = invocation.options().rule.empty() ? "sgd" : invocation.options().rule;
  const std::string name = JoinNames(stepped.name, rule);
  const bool is_new = absl::IsNotFound(invocation.Find("@" + name).status());
  ASSIGN_OR_RETURN(const Optimizer optimizer,
                   parameters.CreateOptimizer(rule, {}, {.name = name, .exist_ok = true}));
  absl::StatusOr<StepResult> result = optimizer.Step(gradients, step);
  if (result.ok() || !is_new) return result;
  // A failed step leaves no optimizer behind, unless another client has used it by now.
  if (const absl::StatusOr<FoundObject> made = invocation.Find(optimizer.id()); made.ok()) {
    const std::vector<int64_t>& counts = std::get<OptimizerInfo>(made->info).step_counts;
    if (absl::c_count(counts, 0) == std::ssize(counts)) optimizer.Release().IgnoreError();
  }
  return result;
}

}  // namespace

absl::Status CombineCommand(Invocation& invocation) {
  const CommandOptions& options = invocation.options();
  ASSIGN_OR_RETURN(const Combination combination, ReadCombination(invocation));
  if (options.measure) {
    ASSIGN_OR_RETURN(const Client client, invocation.Connect());
    const MeasureOptions settings{.match = combination.matching.match,
                                  .join = combination.matching.join};
    ASSIGN_OR_RETURN(const Measurement measured, client.Measure(combination.expression, settings));
    return invocation.Deliver("outputs", "OUTPUT", InOrder(measured.outputs, {}));
  }
  ASSIGN_OR_RETURN(const Set result, RunCombination(invocation, combination));
  ASSIGN_OR_RETURN(const FoundObject found, invocation.Find(result.id()));
  if (options.name.empty() && options.into.empty()) {
    ASSIGN_OR_RETURN(const TensorList tensors, FetchSet(found));
    return invocation.Deliver("tensors", "TENSOR", tensors);
  }
  invocation.report().AddText(
      absl::StrCat(options.into.empty() ? "Stored " : "Overwrote ",
                   Printable(found.name.empty() ? result.id() : found.name)));
  invocation.report().AddField("objects", std::vector{Json::Object(IdentifyObject(found))});
  return absl::OkStatus();
}

absl::Status StepCommand(Invocation& invocation) {
  const CommandOptions& options = invocation.options();
  ASSIGN_OR_RETURN(const StepOptions step, ReadStepOptions(options));
  ASSIGN_OR_RETURN(const FoundObject stepped, invocation.Find(options.subject));
  const bool is_optimizer = std::holds_alternative<OptimizerInfo>(stepped.info);
  if (is_optimizer && !options.rule.empty()) {
    return UsageError(Quoted(options.subject), " is an optimizer, which has its own rule");
  }
  ASSIGN_OR_RETURN(const GradientSet gradients, OpenGradients(invocation, stepped));
  ASSIGN_OR_RETURN(const StepResult result,
                   is_optimizer ? Optimizer(stepped.handle).Step(gradients, step)
                                : StepParameters(invocation, stepped, gradients, step));
  Report& report = invocation.report();
  report.AddText(absl::StrCat(result.skipped ? "Skipped a gradient that is not finite" : "Stepped",
                              ": the parameters are at version ", result.version));
  report.AddField("version", result.version);
  report.AddField("skipped", result.skipped);
  report.AddContributions(result.contributions);
  return absl::OkStatus();
}

}  // namespace gradwire::client

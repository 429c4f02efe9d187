// The commands that take a graph: eval, grad, jacobian, explain and check.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/cli/commands.h"
#include "client/cli/graph_call.h"
#include "client/cli/invocation.h"
#include "client/cli/objects.h"
#include "client/formats/elements.h"
#include "client/formats/text.h"

namespace gradwire::client {
namespace {

absl::StatusOr<TensorList> FetchVariables(const GraphCall& call, const GradientResult& result) {
  std::vector<GradientMap> of_targets;
  for (size_t i = 0; i < call.targets.size(); ++i) {
    ASSIGN_OR_RETURN(of_targets.emplace_back(), result.grads.at(i).Fetch(call.targets[i].names));
  }
  TensorList gradients;
  for (const auto& [name, target, own_name] : call.variables) {
    gradients.emplace_back(name,
                           target ? of_targets[*target].at(own_name) : result.input_grads.at(name));
  }
  return gradients;
}

// Sets the accumulator, if it exists already, and the weight.
absl::Status AimAtAccumulator(Invocation& invocation, GraphCall& call) {
  const CommandOptions& options = invocation.options();
  if (call.targets.size() != 1 || !call.params.list.empty()) {
    return UsageError(
        "--into needs the gradient by one @OBJECT of parameters, and by nothing else: ",
        "`put` them first, or choose with --wrt");
  }
  Target& target = call.targets.front();
  if (double number = 0; absl::SimpleAtod(options.weight, &number)) {
    target.weight = number;
  } else {
    target.weight_output = options.weight;
  }
  const absl::StatusOr<FoundObject> found = invocation.Find(options.into);
  if (ReasonOf(found.status()) == ErrorReason::kNameNotFound) return absl::OkStatus();
  RETURN_IF_ERROR(found.status());
  ASSIGN_OR_RETURN(target.into, ObjectAs<GradientSet, GradientsInfo>(*found));
  return absl::OkStatus();
}

// A new accumulator is made only now, so that a failed call leaves none behind.
absl::Status FinishAccumulating(Invocation& invocation, const Target& target,
                                GradientSet gradients) {
  ASSIGN_OR_RETURN(const std::string name, ObjectName(invocation.options().into));
  if (!target.into) {
    ASSIGN_OR_RETURN(const GradientSet total,
                     target.parameters.CreateAccumulator({.name = name, .exist_ok = true}));
    RETURN_IF_ERROR(total += gradients);
    gradients = total;
  }
  ASSIGN_OR_RETURN(const Contributions contributions, gradients.Describe());
  TableRows rows = invocation.report().AddContributions(contributions);
  rows.insert(rows.begin(), {"added to", name});
  invocation.report().AddTable(rows);
  return absl::OkStatus();
}

std::string FormatSparseMatrix(const SparsityPattern& pattern, const Tensor& values) {
  const size_t count = ElementCount(values);
  TableRows rows = {{"ROW", "COLUMN", "VALUE"}};
  int64_t row = 0;
  for (size_t i = 0; i < std::min(count, kMaxShownElements); ++i) {
    while (std::cmp_less_equal(IntegerAt(pattern.offsets, row + 1), i)) ++row;
    rows.push_back({absl::StrCat(row), absl::StrCat(IntegerAt(pattern.indices, i)),
                    FormatNumber(DoubleAt(values, i))});
  }
  const std::string rest = absl::StrCat("... and ", count - (rows.size() - 1),
                                        " more. --json or --out FILE gives all values.\n");
  return FormatTable(rows) + (count > kMaxShownElements ? rest : "");
}

absl::Status DeliverMatrix(Invocation& invocation, const JacobianResult& result) {
  const CommandOptions& options = invocation.options();
  if (!result.pattern) return invocation.Deliver("matrix", "MATRIX", {{"values", result.values}});
  const SparsityPattern& pattern = *result.pattern;
  invocation.report().AddText(absl::StrCat(pattern.row_count, " x ", pattern.column_count,
                                           ", with ",
                                           FormatCount(pattern.indices.shape().front(), "value"),
                                           " from ", FormatCount(result.color_count, "color")));
  if (!options.json && options.out.empty()) {
    invocation.report().AddText(FormatSparseMatrix(pattern, *result.values));
    return absl::OkStatus();
  }
  const Tensor shape = Tensor::Of<int64_t>({2}, {pattern.row_count, pattern.column_count});
  return invocation.Deliver("matrix", "MATRIX",
                            {{"values", result.values},
                             {"indices", pattern.indices},
                             {"offsets", pattern.offsets},
                             {"shape", shape}});
}

}  // namespace

absl::Status EvalCommand(Invocation& invocation) {
  ASSIGN_OR_RETURN(const GraphCall call, PrepareCall(invocation, {}));
  ASSIGN_OR_RETURN(const RunResult result, call.graph.Evaluate({}, call.inputs, call.run));
  RETURN_IF_ERROR(
      invocation.Deliver("outputs", "OUTPUT", InOrder(result.outputs, call.run.outputs)));
  invocation.report().AddRun(result.seed, result.stats);
  return absl::OkStatus();
}

absl::Status GradCommand(Invocation& invocation) {
  ASSIGN_OR_RETURN(GraphCall call, PrepareCall(invocation, {.differentiates = true}));
  const bool accumulates = !invocation.options().into.empty();
  if (accumulates) RETURN_IF_ERROR(AimAtAccumulator(invocation, call));
  ASSIGN_OR_RETURN(const GradientResult result,
                   call.graph.Gradient(call.params, call.inputs, call.gradient_options()));
  invocation.report().AddTensors("outputs", "OUTPUT", InOrder(result.outputs, call.run.outputs));
  if (accumulates) {
    RETURN_IF_ERROR(FinishAccumulating(invocation, call.targets.front(), result.grads.front()));
  } else {
    ASSIGN_OR_RETURN(const TensorList gradients, FetchVariables(call, result));
    RETURN_IF_ERROR(invocation.Deliver("gradients", "GRADIENT", gradients));
  }
  invocation.report().AddRun(result.seed, result.stats);
  return absl::OkStatus();
}

absl::Status JacobianCommand(Invocation& invocation) {
  const CommandOptions& options = invocation.options();
  ASSIGN_OR_RETURN(const GraphCall call, PrepareCall(invocation, {.differentiates = true}));
  JacobianOptions settings{.output = call.gradient_options().output,
                           .format = options.sparse ? MatrixFormat::kCsr : MatrixFormat::kDense,
                           .constants = call.run.constants,
                           .seed = call.run.seed};
  for (const Variable& variable : call.variables) settings.wrt.push_back(variable.name);
  ASSIGN_OR_RETURN(const JacobianResult result,
                   options.hessian ? call.graph.Hessian(call.params, call.inputs, settings)
                                   : call.graph.Jacobian(call.params, call.inputs, settings));
  RETURN_IF_ERROR(DeliverMatrix(invocation, result));
  TableRows rows = {{"BY", "COLUMNS"}};
  std::vector<Json> columns;
  for (const auto& [name, start, stop] : result.columns) {
    rows.push_back({name, absl::StrCat(start, ":", stop)});
    columns.push_back(Json::Object({{"name", name}, {"start", start}, {"stop", stop}}));
  }
  invocation.report().AddTable(rows);
  invocation.report().AddField("columns", columns);
  invocation.report().AddRun(result.seed, result.stats);
  return absl::OkStatus();
}

absl::Status ExplainCommand(Invocation& invocation) {
  const CommandOptions& options = invocation.options();
  ASSIGN_OR_RETURN(
      const GraphCall call,
      PrepareCall(invocation, {.differentiates = !options.forward, .allows_shapes = true}));
  ASSIGN_OR_RETURN(const Explanation plan,
                   options.forward ? ExplainEvaluate(call.graph, {}, call.inputs, call.run)
                                   : ExplainGradient(call.graph, call.params, call.inputs,
                                                     call.gradient_options()));
  std::vector<Json> steps;
  steps.reserve(plan.steps.size());
  for (const auto& [title, operations] : plan.steps) {
    steps.push_back(Json::Object({{"title", title}, {"operations", Json::ObjectOf(operations)}}));
  }
  Report& report = invocation.report();
  report.AddText(options.dot ? plan.dot : plan.text);
  report.AddField("step_count", plan.step_count);
  report.AddField("steps", steps);
  report.AddField("peak_bytes", plan.peak_bytes);
  report.AddField("temporary_bytes", plan.temporary_bytes);
  if (options.dot) report.AddField("dot", plan.dot);
  return absl::OkStatus();
}

absl::Status CheckCommand(Invocation& invocation) {
  const CommandOptions& options = invocation.options();
  ASSIGN_OR_RETURN(const GraphCall call, PrepareCall(invocation, {.differentiates = true}));
  CheckOptions settings{.gradient = call.gradient_options()};
  settings.gradient.run.outputs.clear();
  settings.step = options.difference_step.value_or(settings.step);
  settings.tolerance = options.tolerance.value_or(settings.tolerance);
  ASSIGN_OR_RETURN(const GradientCheck check,
                   CheckGradient(call.graph, call.params, call.inputs, settings));
  TableRows rows = {{"TENSOR", "ERROR", "UNCERTAINTY", "VERDICT"}};
  Json::Fields tensors;
  for (const Variable& variable : call.variables) {
    const auto found = check.tensors.find(variable.name);
    if (found == check.tensors.end()) {
      rows.push_back({variable.name, "", "", "not read"});
      continue;
    }
    const auto& [error, uncertainty, passed] = found->second;
    rows.push_back({variable.name, FormatNumber(error), FormatNumber(uncertainty),
                    passed ? "passed" : "FAILED"});
    tensors.emplace_back(
        variable.name,
        Json::Object({{"error", error}, {"uncertainty", uncertainty}, {"passed", passed}}));
  }
  Report& report = invocation.report();
  report.AddTable(rows);
  report.AddField("passed", check.passed);
  report.AddField("tensors", Json::Object(tensors));
  report.AddRun(check.seed, check.stats);
  if (!check.passed) invocation.set_exit_code(ExitCode::kCheckFailed);
  return absl::OkStatus();
}

}  // namespace gradwire::client

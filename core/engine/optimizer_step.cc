#include "core/engine/optimizer_step.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/engine/errors.h"
#include "core/engine/table_run.h"

namespace gradwire {
namespace {

using Form = TableResult::Form;
using Seconds = std::chrono::duration<double>;

constexpr int kParameterColumn = UpdateRule::kParameterColumn;
constexpr int kGradientColumn = UpdateRule::kGradientColumn;
constexpr Seconds kPollPeriod = std::chrono::milliseconds(50);

// For each of the optimizer's parameters, where the gradient set has it.
absl::StatusOr<std::vector<int>> PlacesIn(const GradientSet& gradients, const Schema& schema) {
  std::vector<int> places(schema.size());
  std::iota(places.begin(), places.end(), 0);
  if (gradients.schema().get() == &schema) return places;

  absl::flat_hash_map<Schema::Identity, int> held;
  for (int i = 0; i < gradients.schema()->size(); ++i)
    held[gradients.schema()->identities()[i]] = i;
  for (int i = 0; i < schema.size(); ++i) {
    if (!IsFloat(schema[i].type.dtype)) continue;
    const auto found = held.find(schema.identities()[i]);
    if (found == held.end()) return gradients.CheckBelongsTo(schema);
    places[i] = found->second;
  }
  return places;
}

// Locks `objects` at a moment when `gradients`, which is one of them, has the weight.
absl::Status LockAtWeight(const GradientSet& gradients, const WeightToReach& wait,
                          absl::Span<const std::shared_ptr<SharedObject>> objects,
                          Transaction& transaction) {
  Seconds left = wait.max_wait.value_or(Seconds::max());
  const auto has_weight = [&](const GradientState& state) {
    return state.contributions.weight.value_or(0) >= wait.min_weight;
  };
  for (Stopwatch stopwatch;; left -= Seconds(stopwatch.Lap())) {
    const auto seen = gradients.Snapshot();
    if (has_weight(*seen)) {
      transaction.Lock(objects);
      if (has_weight(*gradients.Snapshot())) return absl::OkStatus();
      transaction.Abandon();  // Another step took the gradients first.
      continue;
    }
    GW_RETURN_IF_ERROR(seen->contributions.CheckHasWeight());
    if (left <= Seconds(0)) {
      return Failure(Reason::kWeightNotReached, "the gradient set has a weight of ",
                     *seen->contributions.weight, ", and didn't reach ", wait.min_weight,
                     " in time");
    }
    gradients.WaitForChange(seen, std::min(left, kPollPeriod));
    GW_RETURN_IF_ERROR(wait.check_wanted());
  }
}

// One step as one table, with everything locked.
class StepRun {
 public:
  StepRun(Engine& engine, Optimizer& optimizer, const GradientState& gradients,
          const StepOptions& options, Transaction& transaction)
      : engine_(engine),
        optimizer_(optimizer),
        rule_(optimizer.rule()),
        schema_(*optimizer.parameters()->schema()),
        gradients_(gradients),
        options_(options),
        transaction_(transaction),
        parameters_(optimizer.parameters()->Snapshot()),
        histories_(*optimizer.Snapshot()),
        next_column_(UpdateRule::kFirstStateColumn + Count(rule_.state_names())) {}

  absl::StatusOr<Stepped> Run(absl::Span<const int> places) && {
    AddRows(places);
    GW_RETURN_IF_ERROR(AddAveraging());
    GW_RETURN_IF_ERROR(AddNonFiniteCount());
    if (options_.transform) {
      GW_RETURN_IF_ERROR(AddTransform(*options_.transform));
      GW_RETURN_IF_ERROR(AddNonFiniteCount());
    }
    if (table_.veto_column) table_.results.push_back({*table_.veto_column, Form::kWhole});
    const int numbers = Count(table_.results);
    GW_RETURN_IF_ERROR(AddRule());

    GW_ASSIGN_OR_RETURN(const TableRun run,
                        TableRun::Prepare(engine_, table_, transaction_.stats()));
    GW_RETURN_IF_ERROR(CheckTransform(run));
    GW_ASSIGN_OR_RETURN(std::vector<TableValue> values, run.Run(transaction_.stats()));
    GW_ASSIGN_OR_RETURN(Stepped stepped, Report(absl::MakeSpan(values).first(numbers)));
    if (!stepped.skipped) stepped.version = Stage(absl::MakeSpan(values).subspan(numbers));
    return stepped;
  }

 private:
  void AddRows(absl::Span<const int> places) {
    std::optional<bool> is_alone;
    table_.rows.reserve(schema_.size());
    for (int i = 0; i < schema_.size(); ++i) {
      if (!parameters_->trainable[i] || !gradients_.entries[places[i]].is_present()) continue;
      const Entry& gradient = gradients_.entries[places[i]];
      const BufferRef& parameter = parameters_->buffers[i];
      bool may_overwrite =
          gradient.is_sparse() && rule_.KeepsRowsApart(i) && !NeedsMaster(schema_[i].type);
      if (may_overwrite) {
        if (!is_alone) is_alone = transaction_.Seclude(*optimizer_.parameters());
        may_overwrite = *is_alone && parameter.use_count() == 1;
      }
      table_.rows.push_back(RowOfStep(rule_, schema_, i, parameter, gradient, histories_[i]));
      table_.rows.back().may_overwrite = may_overwrite;
      positions_.push_back(i);
    }
    if (!positions_.empty()) return;
    table_.rows.push_back(
        {.cells = decltype(TableRow::cells)(next_column_), .is_placeholder = true});
  }

  absl::StatusOr<TableStage*> AddStage(absl::string_view text) {
    GW_ASSIGN_OR_RETURN(table_.stages.emplace_back(), StageOf(engine_, text, transaction_.stats()));
    table_.stages.back().inputs = {{"p", kParameterColumn}, {"g", kGradientColumn}};
    return &table_.stages.back();
  }

  // Passing through a stage also widens a 16-bit parameter that has no master.
  absl::Status AddAveraging() {
    GW_ASSIGN_OR_RETURN(TableStage * stage, AddStage(options_.average ? "g / divisor" : "g"));
    stage->outputs = {{"p", kParameterColumn}, {"", kGradientColumn}};
    if (!options_.average) return absl::OkStatus();
    GW_ASSIGN_OR_RETURN(const double divisor, gradients_.contributions.Divisor());
    stage->numbers = {{"divisor", {divisor}}};
    return absl::OkStatus();
  }

  absl::Status AddNonFiniteCount() {
    if (options_.non_finite == NonFinite::kApply) return absl::OkStatus();
    const bool is_first = !table_.veto_column;
    GW_ASSIGN_OR_RETURN(
        TableStage * stage,
        AddStage(is_first ? "count_non_finite(g)" : "maximum(earlier, count_non_finite(g))"));
    if (is_first) {
      table_.veto_column = next_column_++;
    } else {
      stage->inputs.push_back({"earlier", *table_.veto_column});
    }
    stage->outputs = {{.column = *table_.veto_column, .is_entry = false}};
    return absl::OkStatus();
  }

  absl::Status AddTransform(const GradientTransform& transform) {
    GW_RETURN_IF_ERROR(CheckOutputNames(transform.outputs));
    transform_stage_ = Count(table_.stages);
    GW_ASSIGN_OR_RETURN(TableStage * stage, AddStage(transform.text));
    stage->inputs[1].weight = options_.average ? 1 : gradients_.contributions.weight.value_or(0);
    for (const auto& [name, value] : transform.numbers) {
      if (name == "p" || name == "g") {
        return InvalidRequest("a transform's number cannot be named ", Quote(name));
      }
      stage->numbers.push_back({name, {value}});
    }
    stage->outputs = {{"", kGradientColumn}};
    for (const absl::string_view name : transform.outputs) {
      stage->outputs.push_back({.name = name, .column = next_column_, .is_entry = false});
      table_.results.push_back({next_column_++, Form::kWhole, name});
    }
    return absl::OkStatus();
  }

  // The results are the parameter, any master, and the state.
  absl::Status AddRule() {
    std::vector<double> steps;
    steps.reserve(positions_.size());
    for (const int position : positions_) {
      steps.push_back(static_cast<double>(histories_[position].step_count + 1));
    }
    GW_ASSIGN_OR_RETURN(TableStage stage,
                        rule_.StageFor(table_.rows, std::move(steps), options_.settings));
    if (positions_.empty()) return absl::OkStatus();
    table_.stages.push_back(std::move(stage));
    table_.results.push_back({kParameterColumn, Form::kParameter});
    table_.results.push_back({kParameterColumn, Form::kDense});
    for (int i = 0; i < Count(rule_.state_names()); ++i) {
      table_.results.push_back({UpdateRule::kFirstStateColumn + i, Form::kState});
    }
    return absl::OkStatus();
  }

  absl::Status CheckTransform(const TableRun& run) const {
    if (!options_.transform) return absl::OkStatus();
    const ExpressionFacts& facts = run.facts(transform_stage_);
    if (!facts.weights.empty()) GW_RETURN_IF_ERROR(gradients_.contributions.CheckHasWeight());
    if (!facts.divisors.empty()) GW_RETURN_IF_ERROR(gradients_.contributions.Divisor().status());
    const Names& outputs = options_.transform->outputs;
    for (int i = 0; i < Count(outputs); ++i) {
      if (run.type_of(i).element_count() == 1) continue;
      return InvalidRequest("the transform's output ", Quote(outputs[i]),
                            " must be one number, but has shape ",
                            ShapeToString(run.type_of(i).shape));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Stepped> Report(absl::Span<const TableValue> numbers) const {
    Stepped stepped = {.version = parameters_->version, .applied = gradients_.contributions};
    for (int i = 0; options_.transform && i < Count(options_.transform->outputs); ++i) {
      stepped.outputs.emplace(options_.transform->outputs[i], numbers[i].tensor.ToDoubles()[0]);
    }
    const double non_finite = table_.veto_column ? numbers.back().tensor.ToDoubles()[0] : 0;
    stepped.skipped = non_finite > 0;
    if (!stepped.skipped || options_.non_finite == NonFinite::kSkip) return stepped;
    return Failure(Reason::kNonFiniteGradient,
                   "the step was refused: ", static_cast<int64_t>(non_finite),
                   " of the gradients' values are infinite or NaN");
  }

  int64_t Stage(absl::Span<TableValue> results) {
    ParameterState parameters = *parameters_;
    for (int row = 0; row < Count(positions_); ++row) {
      const int position = positions_[row];
      const auto take = [&](int result) { return std::move(results[result].entries[row].values); };
      ParameterHistory& history = histories_[position];
      ++history.step_count;
      parameters.buffers[position] = take(0);
      if (NeedsMaster(schema_[position].type)) {
        history.master = take(1);
        history.rounded = parameters.buffers[position];
      }
      for (int i = 0; i < Count(history.state); ++i) history.state[i] = take(2 + i);
    }
    const int64_t version = ++parameters.version;
    transaction_.Stage(*optimizer_.parameters(), std::move(parameters));
    transaction_.Stage(optimizer_, std::move(histories_));
    return version;
  }

  Engine& engine_;
  Optimizer& optimizer_;
  const UpdateRule& rule_;
  const Schema& schema_;
  const GradientState& gradients_;
  const StepOptions& options_;
  Transaction& transaction_;
  const std::shared_ptr<const ParameterState> parameters_;
  OptimizerState histories_;
  Table table_;
  std::vector<int> positions_;  // Of the table's rows.
  int next_column_;
  int transform_stage_ = 0;
};

}  // namespace

absl::StatusOr<Stepped> StepOptimizer(Engine& engine, const OptimizerRef& optimizer,
                                      const GradientsRef& gradients, const StepOptions& options,
                                      Transaction& transaction) {
  GW_RETURN_IF_ERROR(CheckFiniteAndNotNegative("min_weight", options.wait.min_weight));
  GW_ASSIGN_OR_RETURN(const std::vector<int> places,
                      PlacesIn(*gradients, *optimizer->parameters()->schema()));
  GW_RETURN_IF_ERROR(LockAtWeight(*gradients, options.wait,
                                  {optimizer, optimizer->parameters(), gradients}, transaction));
  const std::shared_ptr<const GradientState> applied = gradients->Snapshot();
  GW_RETURN_IF_ERROR(applied->contributions.CheckNotEmpty());
  if (options.clear) transaction.Stage(*gradients, GradientState::Empty(*gradients->schema()));
  return StepRun(engine, *optimizer, *applied, options, transaction).Run(places);
}

}  // namespace gradwire

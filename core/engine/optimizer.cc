#include "core/engine/optimizer.h"

#include <utility>

#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

// One parameter that a step changes.
struct Change {
  int position = 0;
  TensorType type;
  bool reads_master = false;
  bool reads_moments = false;
  int first_number = 0;

  bool keeps_master() const { return ComputeType(type.dtype) != type.dtype; }
};

// One step of all the parameters as one plan. For each change the inputs are the parameter or its
// master, the gradient and any moments; the outputs are the parameter, any master and the moments.
template <typename Rule>
class StepPlan {
 public:
  StepPlan(const Rule& rule, std::optional<double> divisor)
      : rule_(rule), averages_(divisor.has_value()) {
    rule.AddToKey(key_);
    key_.Add(averages_);
    numbers_.Add(divisor.value_or(1));
  }

  void Include(int position, const TensorType& type, const BufferRef& parameter,
               const BufferRef& gradient, const ParameterHistory& history) {
    const Change& change = changes_.emplace_back(
        Change{.position = position,
               .type = type,
               .reads_master = history.master != nullptr && history.rounded.lock() == parameter,
               .reads_moments = !history.moments.empty(),
               .first_number = numbers_.size()});
    key_.Add(type, change.reads_master, change.reads_moments);
    rule_.AddNumbers(history.step_count + 1, numbers_);
    buffers_.push_back(change.reads_master ? history.master : parameter);
    buffers_.push_back(gradient);
    buffers_.insert(buffers_.end(), history.moments.begin(), history.moments.end());
  }

  absl::Status Run(Engine& engine, ParameterState& parameters, OptimizerState& histories,
                   CallStats& stats) const {
    const auto build = [&](Graph& graph, const NumberInputs& numbers) {
      std::vector<Value> outputs;
      for (const Change& change : changes_) Build(change, graph, numbers, outputs);
      return outputs;
    };
    GW_ASSIGN_OR_RETURN(auto results, engine.RunArithmetic(key_, build, numbers_, buffers_, stats));

    auto next = results.begin();
    for (const Change& change : changes_) {
      ParameterHistory& history = histories[change.position];
      ++history.step_count;
      history.rounded = parameters.buffers[change.position] = *next++;
      if (change.keeps_master()) history.master = *next++;
      history.moments.assign(next, next + rule_.moment_count());
      next += rule_.moment_count();
    }
    return absl::OkStatus();
  }

 private:
  static constexpr int kDivisorNumber = 0;

  void Build(const Change& change, Graph& graph, const NumberInputs& numbers,
             std::vector<Value>& outputs) const {
    const TensorType wide = GradientType(change.type);
    RuleValues values;
    values.parameter = Cast(graph.AddInput(change.reads_master ? wide : change.type), wide.dtype);
    values.gradient = graph.AddInput(wide);
    if (averages_) values.gradient = values.gradient / numbers.Get(kDivisorNumber, wide.dtype);
    for (int i = 0; i < rule_.moment_count(); ++i) {
      values.moments.push_back(change.reads_moments ? graph.AddInput(wide)
                                                    : FullLike(values.gradient, 0));
    }

    rule_.Apply([&](int index) { return numbers.Get(change.first_number + index, wide.dtype); },
                values);

    outputs.push_back(Cast(values.parameter, change.type.dtype));
    if (change.keeps_master()) outputs.push_back(values.parameter);
    outputs.insert(outputs.end(), values.moments.begin(), values.moments.end());
  }

  Rule rule_;
  bool averages_;
  PlanKey key_;
  HostNumbers numbers_;
  std::vector<BufferRef> buffers_;
  std::vector<Change> changes_;
};

}  // namespace

Optimizer::Optimizer(ParametersRef parameters, const UpdateRule& rule)
    : Shared(OptimizerState(parameters->schema()->size())),
      parameters_(std::move(parameters)),
      rule_(rule) {}

absl::StatusOr<OptimizerRef> Optimizer::Create(ParametersRef parameters, const UpdateRule& rule) {
  GW_RETURN_IF_ERROR(std::visit([](const auto& settings) { return settings.Check(); }, rule));
  return OptimizerRef(new Optimizer(std::move(parameters), rule));
}

absl::StatusOr<Stepped> StepOptimizer(Engine& engine, const OptimizerRef& optimizer,
                                      const GradientsRef& gradients, const StepOptions& options,
                                      Transaction& transaction) {
  const Schema& schema = *optimizer->parameters()->schema();
  GW_RETURN_IF_ERROR(gradients->CheckBelongsTo(schema));
  transaction.Lock({optimizer, optimizer->parameters(), gradients});

  const std::shared_ptr<const GradientState> applied = gradients->Snapshot();
  GW_RETURN_IF_ERROR(applied->contributions.CheckNotEmpty());
  std::optional<double> divisor;
  if (options.average) {
    GW_ASSIGN_OR_RETURN(divisor, applied->contributions.Divisor());
  }

  ParameterState parameters = *optimizer->parameters()->Snapshot();
  OptimizerState histories = *optimizer->Snapshot();
  const auto step_with = [&](auto rule) {
    rule.learning_rate = options.learning_rate.value_or(rule.learning_rate);
    GW_RETURN_IF_ERROR(rule.Check());
    StepPlan plan(rule, divisor);
    for (int i = 0; i < schema.size(); ++i) {
      if (!parameters.trainable[i] || applied->entries[i] == nullptr) continue;
      plan.Include(i, schema[i].type, parameters.buffers[i], applied->entries[i], histories[i]);
    }
    return plan.Run(engine, parameters, histories, transaction.stats());
  };
  GW_RETURN_IF_ERROR(std::visit(step_with, optimizer->rule()));

  const Stepped stepped = {.version = ++parameters.version, .applied = applied->contributions};
  transaction.Stage(*optimizer->parameters(), std::move(parameters));
  transaction.Stage(*optimizer, std::move(histories));
  if (options.clear) transaction.Stage(*gradients, GradientState::Empty(schema));
  return stepped;
}

}  // namespace gradwire

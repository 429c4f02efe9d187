#include "gradwire/pipeline.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "client/cpp/reference.h"
#include "client/cpp/run.h"
#include "client/cpp/step_queue.h"
#include "client/cpp/steps.h"
#include "client/cpp/wire.h"
#include "gradwire/v1/batch.pb.h"

namespace gradwire::client {
namespace {

// Adds a step. `make_request` gives the request that goes in the Step's `field`, or a mistake.
// `take` turns the StepResult into the result. Both run later, so they must own what they use.
template <typename Request, typename MakeRequest, typename Take>
auto AddStep(const std::shared_ptr<StepQueue>& queue, Effect effect, Request* (v1::Step::*field)(),
             MakeRequest make_request, Take take) {
  using Result = std::invoke_result_t<Take, v1::StepResult&>;
  auto encode = [field, make_request = std::move(make_request), label = queue->NextLabel(),
                 &connection = queue->connection()](const Envelope& envelope, v1::Step& step) {
    ASSIGN_OR_RETURN(Request request, absl::StatusOr<Request>(make_request()));
    connection.Complete(envelope, request);
    *(step.*field)() = std::move(request);
    step.set_label(label);
    return absl::OkStatus();
  };
  const auto result = std::make_shared<std::optional<Result>>();
  queue->Add({effect, std::move(encode),
              [result, take = std::move(take)](v1::StepResult& reply) { *result = take(reply); }});
  return Pending<Result>(
      [queue, result, position = queue->steps_added()]() -> absl::StatusOr<Result> {
        RETURN_IF_ERROR(queue->WaitFor(position));
        return **result;
      });
}

std::monostate NoResult(v1::StepResult& /*reply*/) { return {}; }

// A handle to a part of what the next step makes.
Handle Ahead(const StepQueue& queue, const std::string& part, bool named = false) {
  return Reference::Ahead(queue.connection(), absl::StrCat("$", queue.NextLabel(), part), named);
}

std::optional<Parameters> KeptAhead(const StepQueue& queue, const std::string& part,
                                    const Names& names) {
  if (names.empty()) return std::nullopt;
  return Parameters(Ahead(queue, part));
}

// Where all that was to be kept is absent there is no set, and `ahead` then refers to nothing.
void Resolve(const std::optional<Handle>& ahead, const std::optional<Handle>& made) {
  if (ahead) Reference::Of(*ahead).Resolve(made ? made->id() : "");
}

// `narrow` picks the caller's part of the result.
template <typename Narrow>
auto AddEvaluation(const std::shared_ptr<StepQueue>& queue, const Evaluation& run,
                   const Evaluation::Result& ahead, Narrow narrow) {
  const auto take = [=, &connection = queue->connection()](v1::StepResult& reply) {
    Evaluation::Result result = run.Take(connection, *reply.mutable_evaluate());
    Resolve(ahead.kept, result.kept);
    Resolve(ahead.kept_tangents, result.kept_tangents);
    Resolve(ahead.tape, result.tape);
    return narrow(std::move(result));
  };
  return AddStep(
      queue, run.effect(), &v1::Step::mutable_evaluate, [=] { return run.Request(); }, take);
}

// Of the next step's result, only the handles.
Evaluation::Result HandlesAhead(const StepQueue& queue, const Evaluation& run) {
  Evaluation::Result ahead;
  ahead.kept = KeptAhead(queue, ".outputs", run.options.keep);
  if (run.direction) ahead.kept_tangents = KeptAhead(queue, ".tangents", run.options.keep);
  if (run.tape_params) ahead.tape = run.MakeTape(Ahead(queue, ".tape"));
  return ahead;
}

PendingGradient AddDifferentiation(const std::shared_ptr<StepQueue>& queue,
                                   const Differentiation& run) {
  const std::optional<Parameters> kept = KeptAhead(*queue, ".outputs", run.options.keep);
  const auto kept_grads = KeptAhead(*queue, ".inputs", run.gradient.keep_grads);
  std::vector<GradientSet> grads;
  for (size_t i = 0; i < run.targets.size() && !run.is_batch(); ++i) {
    const std::optional<GradientSet>& into = run.targets[i].into;
    grads.emplace_back(into ? Handle(*into) : Ahead(*queue, absl::StrCat(".", i)));
  }

  const auto make_request = [=] { return run.Request(); };
  const auto take = [=, &connection = queue->connection()](v1::StepResult& reply) {
    GradientResult result = run.Take(connection, *reply.mutable_compute_gradient());
    Resolve(kept, result.kept);
    Resolve(kept_grads, result.kept_grads);
    for (size_t i = 0; i < grads.size(); ++i) {
      if (!run.targets[i].into) Resolve(grads[i], result.grads.at(i));
    }
    return result;
  };
  return {AddStep(queue, run.effect(), &v1::Step::mutable_compute_gradient, make_request, take),
          kept, grads, kept_grads};
}

}  // namespace

Pipeline::~Pipeline() {
  if (queue_ != nullptr) queue_->Abandon();
}

PendingRun Pipeline::Evaluate(const Graph& graph, const Bindings& params, const Bindings& inputs,
                              const RunOptions& options) {
  const Evaluation run(graph, params, inputs, options);
  const Evaluation::Result ahead = HandlesAhead(*queue_, run);
  return {AddEvaluation(queue_, run, ahead, [](RunResult result) { return result; }), ahead.kept};
}

PendingJvp Pipeline::Jvp(const Graph& graph, const Bindings& params, const Bindings& inputs,
                         const Direction& direction, const RunOptions& options) {
  const auto run = Evaluation::OfJvp(graph, params, inputs, direction, options);
  const Evaluation::Result ahead = HandlesAhead(*queue_, run);
  return {AddEvaluation(queue_, run, ahead, [](JvpResult result) { return result; }), ahead.kept,
          ahead.kept_tangents};
}

PendingForward Pipeline::Forward(const Graph& graph, const Bindings& params, const Bindings& inputs,
                                 const RunOptions& options) {
  const auto run = Evaluation::OfTape(graph, params, inputs, options);
  const Evaluation::Result ahead = HandlesAhead(*queue_, run);
  const auto narrow = [](Evaluation::Result result) { return std::move(result).WithTape(); };
  return {AddEvaluation(queue_, run, ahead, narrow), ahead.kept, ahead.tape.value()};
}

PendingGradient Pipeline::Gradient(const Graph& graph, const Bindings& params,
                                   const Bindings& inputs, const GradientOptions& options) {
  return AddDifferentiation(queue_, Differentiation(graph, params, inputs, options));
}

PendingGradient Pipeline::Hvp(const Graph& graph, const Bindings& params, const Bindings& inputs,
                              const Direction& direction, const GradientOptions& options) {
  return AddDifferentiation(queue_,
                            Differentiation::OfHvp(graph, params, inputs, direction, options));
}

PendingGradient Pipeline::Backward(const Tape& tape, const GradientOptions& options) {
  return AddDifferentiation(queue_, Differentiation::OfTape(tape, options));
}

PendingGradient Pipeline::PerExample(const Graph& graph, const Bindings& params,
                                     const Bindings& inputs, const Examples& examples,
                                     const GradientOptions& options) {
  return AddDifferentiation(queue_,
                            Differentiation::OfExamples(graph, params, inputs, examples, options));
}

template <typename Result>
Result Pipeline::Combine(const Expression& expression, const CombineOptions& options) {
  const bool is_new = !options.into;
  Result set(is_new ? Ahead(*queue_, "", !options.name.empty()) : Handle(*options.into));
  const auto make_request = [=] {
    return CombineRequest(expression, options, std::same_as<Result, GradientSet>);
  };
  const auto take = [=](v1::StepResult& reply) {
    if (is_new) Reference::Of(set).Resolve(reply.combine().set());
    return std::monostate();
  };
  AddStep(queue_, Effect::kChanges, &v1::Step::mutable_combine, make_request, take);
  return set;
}

template GradientSet Pipeline::Combine(const Expression&, const CombineOptions&);
template Parameters Pipeline::Combine(const Expression&, const CombineOptions&);

Pending<Measurement> Pipeline::Measure(const Expression& expression,
                                       const MeasureOptions& options) {
  return AddStep(
      queue_, Effect::kReads, &v1::Step::mutable_measure,
      [=] { return MeasureRequest(expression, options); },
      [](v1::StepResult& reply) { return TakeMeasurement(*reply.mutable_measure()); });
}

void Pipeline::Add(const GradientSet& into, const GradientEntries& entries,
                   const AddOptions& options) {
  const auto make_request = [=] {
    v1::AddGradientsRequest request = AddRequest(entries, options);
    request.set_into(into.id());
    return request;
  };
  AddStep(queue_, Effect::kChanges, &v1::Step::mutable_add_gradients, make_request, NoResult);
}

void Pipeline::Clear(const GradientSet& gradients) {
  const auto make_request = [=] {
    v1::ClearGradientsRequest request;
    request.set_gradients(gradients.id());
    return request;
  };
  AddStep(queue_, Effect::kChanges, &v1::Step::mutable_clear_gradients, make_request, NoResult);
}

Pending<StepResult> Pipeline::Step(const Optimizer& optimizer, const GradientSet& gradients,
                                   const StepOptions& options) {
  return AddStep(
      queue_, Effect::kChanges, &v1::Step::mutable_step_optimizer,
      [=] { return StepRequest(optimizer, gradients, options); },
      [](v1::StepResult& reply) { return TakeStepResult(reply.step_optimizer()); });
}

Pending<TensorMap> Pipeline::Fetch(const Parameters& parameters, const Names& names) {
  const auto make_request = [=] {
    v1::ReadParametersRequest request;
    request.set_parameters(parameters.id());
    Encode(names, *request.mutable_names());
    return request;
  };
  const auto take = [](v1::StepResult& reply) {
    return TakeTensors(*reply.mutable_read_parameters()->mutable_tensors());
  };
  return AddStep(queue_, Effect::kReads, &v1::Step::mutable_read_parameters, make_request, take);
}

Pending<GradientMap> Pipeline::Fetch(const GradientSet& gradients, const Names& names) {
  const auto make_request = [=] {
    v1::ReadGradientsRequest request;
    request.set_gradients(gradients.id());
    Encode(names, *request.mutable_names());
    return request;
  };
  const auto take = [](v1::StepResult& reply) {
    return TakeGradients(*reply.mutable_read_gradients()->mutable_tensors());
  };
  return AddStep(queue_, Effect::kReads, &v1::Step::mutable_read_gradients, make_request, take);
}

absl::Status Pipeline::Wait() { return queue_->WaitFor(queue_->steps_added()); }

int64_t Pipeline::steps_done() const { return queue_->steps_done(); }

}  // namespace gradwire::client

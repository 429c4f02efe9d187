#include "core/engine/jacobian.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/engine/jacobian_compression.h"
#include "core/engine/jacobian_plan.h"

namespace gradwire {
namespace {

using sparsity::Side;

constexpr absl::string_view kValues = "values";

absl::Status CheckRequest(const Call& call, const JacobianRequest& request) {
  if (call.tape != nullptr) return InvalidRequest("a Jacobian is of a graph, not of a tape");
  if (request.chunk_size < 0) return InvalidRequest("chunk_size is negative");
  if (request.form == MatrixForm::kDense && (request.pattern || request.coloring)) {
    return InvalidRequest("a pattern or colors need a sparse format");
  }
  return absl::OkStatus();
}

Residence ResidenceFor(Destination destination) {
  return destination == Destination::kFetch ? Residence::kHost : Residence::kDevice;
}

void Deliver(const OutputRequest& request, const TensorType& type, Result result,
             Delivered& delivered) {
  const std::string name(request.name);
  if (request.destination == Destination::kFetch) {
    delivered.fetched.push_back({name, HostTensor{type, std::get<std::string>(std::move(result))}});
  } else if (request.destination == Destination::kKeep) {
    delivered.kept.push_back({name, type, std::get<BufferRef>(std::move(result))});
  }
}

class JacobianRun {
 public:
  JacobianRun(Engine& engine, const BoundCall& bound, const JacobianRequest& request,
              const JacobianOutline& outline, Transaction& transaction)
      : engine_(engine),
        bound_(bound),
        request_(request),
        outline_(outline),
        transaction_(transaction),
        stats_(transaction.stats()) {}

  absl::StatusOr<JacobianResult> Run() {
    const UnrolledCall& unrolled = outline_.function.unrolled;
    if (unrolled.draws_random_numbers()) result_.call.seed = seed_ = SeedOf(bound_.call);
    for (const Source& source : unrolled.sources()) {
      arguments_.push_back(ArgumentAt(bound_, source, seed_));
    }
    GW_RETURN_IF_ERROR(ChooseTask());
    GW_RETURN_IF_ERROR(CheckBudget());
    GW_ASSIGN_OR_RETURN(const auto plan,
                        JacobianPlan::Get(engine_, bound_, request_, outline_, task_, stats_));
    GW_ASSIGN_OR_RETURN(std::vector<Result> results, RunPasses(*plan));
    if (request_.pattern && FirstMismatch(results)) GW_RETURN_IF_ERROR(CheckThoroughly());
    GW_RETURN_IF_ERROR(DeliverValues(std::move(results.front())));
    GW_RETURN_IF_ERROR(DeliverPattern());

    for (const BoundCall::Set& set : bound_.sets) {
      result_.call.versions.push_back(set.state->version);
    }
    result_.row_count = outline_.row_count();
    result_.column_count = outline_.column_count();
    result_.variables = outline_.function.variables;
    result_.side = task_.side;
    result_.color_count = task_.color_count;
    result_.pass_count = plan->pass_count;
    return std::move(result_);
  }

 private:
  Shape MatrixShape() const { return {outline_.row_count(), outline_.column_count()}; }

  const TensorType& TypeOf(const OutputRequest& output) const {
    return outline_.function.unrolled.variable(output.name).type();
  }

  absl::Status ChooseTask() {
    const TensorType* target = nullptr;
    if (request_.into) {
      const Schema& schema = *request_.into->parameters->schema();
      GW_ASSIGN_OR_RETURN(target_position_, schema.Find(request_.into->name));
      target = &schema[target_position_].type;
    }
    task_.chunk_size = request_.chunk_size;
    if (request_.form == MatrixForm::kDense) {
      if (absl::Status valid = ValidateShape(MatrixShape()); !valid.ok()) {
        return Failure(Reason::kLimitExceeded, valid.message(), ": ask for a sparse matrix");
      }
      task_.side = outline_.column_count() <= outline_.row_count() ? Side::kColumns : Side::kRows;
      task_.color_count = std::min(outline_.column_count(), outline_.row_count());
      task_.values_type = {outline_.dtype(), MatrixShape()};
    } else {
      GW_RETURN_IF_ERROR(Compress(target != nullptr && target->shape == MatrixShape()));
    }
    return target == nullptr ? absl::OkStatus() : UseTarget(*target);
  }

  absl::Status Compress(bool densifies) {
    if (request_.pattern) task_.check = PatternCheck::kQuick;
    GW_ASSIGN_OR_RETURN(compression_, Compression::Get(engine_, outline_, request_, arguments_,
                                                       densifies || request_.pattern, stats_));
    task_.side = compression_->side;
    task_.color_count = compression_->color_count;
    task_.table_types = compression_->table_types;
    task_.values_type = {outline_.dtype(), {compression_->pattern.entry_count()}};
    result_.pattern_id = compression_->id;
    return absl::OkStatus();
  }

  absl::Status UseTarget(const TensorType& target) {
    const Shape& own = task_.values_type.shape;
    if (!IsFloat(target.dtype) || (target.shape != own && target.shape != MatrixShape())) {
      return InvalidRequest("cannot write into ", Quote(request_.into->name), ", which is ",
                            target.ToString(), ": expected floats of shape ", ShapeToString(own),
                            own == MatrixShape() ? "" : " or " + ShapeToString(MatrixShape()));
    }
    task_.values_type = target;
    return CheckFrozen(*request_.into->parameters->Snapshot());
  }

  absl::Status CheckFrozen(const ParameterState& state) const {
    if (!state.trainable[target_position_]) return absl::OkStatus();
    return InvalidRequest(Quote(request_.into->name),
                          " is trainable, and only a frozen tensor can be written into");
  }

  // Those that the client lacks.
  std::vector<NamedView> PatternTensors() const {
    if (compression_ == nullptr || compression_->id == request_.known_pattern_id) return {};
    const auto view = [](const std::vector<int32_t>& numbers) {
      return TensorView{{DType::kInt32, {std::ssize(numbers)}}, BytesOf(numbers)};
    };
    const sparsity::Pattern& pattern = compression_->pattern;
    return {{"offsets", view(pattern.offsets)}, {"indices", view(pattern.columns)}};
  }

  absl::Status CheckBudget() const {
    ReplyBudget budget = bound_.call.budget;
    for (const Schema::Entry& variable : outline_.function.variables) budget.Spend(variable.name);
    for (const OutputRequest& output : bound_.call.outputs) {
      if (output.destination == Destination::kFetch) budget.Spend(output.name, TypeOf(output));
    }
    if (request_.destination == Destination::kFetch) {
      if (!request_.into) budget.Spend(kValues, task_.values_type);
      for (const auto& [name, tensor] : PatternTensors()) budget.Spend(name, tensor.type);
    }
    return budget.Check();
  }

  absl::StatusOr<std::vector<Result>> Execute(Executable& executable,
                                              absl::Span<const Argument> arguments,
                                              absl::Span<const Residence> residences) {
    auto results = executable.Run(arguments, residences, stats_);
    if (!results.ok()) return DeviceFailure(results.status());
    return results;
  }

  // The first pass also delivers the call's outputs. Returns what follows them.
  absl::StatusOr<std::vector<Result>> RunPass(Executable& pass, int64_t first_color,
                                              absl::Span<const Residence> own) {
    std::vector<Argument> arguments = arguments_;
    arguments.emplace_back(BytesOf(absl::MakeConstSpan(&first_color, 1)));
    for (const Argument& table : Tables()) arguments.push_back(table);
    const std::vector<OutputRequest>& outputs = bound_.call.outputs;
    std::vector<Residence> residences;
    residences.reserve(outputs.size() + own.size());
    const bool delivers = first_color == 0 && task_.check != PatternCheck::kThorough;
    for (const OutputRequest& output : outputs) {
      residences.push_back(ResidenceFor(delivers ? output.destination : Destination::kDrop));
    }
    residences.insert(residences.end(), own.begin(), own.end());

    GW_ASSIGN_OR_RETURN(std::vector<Result> results, Execute(pass, arguments, residences));
    for (int i = 0; delivers && i < Count(outputs); ++i) {
      Deliver(outputs[i], TypeOf(outputs[i]), std::move(results[i]), result_.call.outputs);
    }
    results.erase(results.begin(), results.begin() + Count(outputs));
    return results;
  }

  std::vector<Argument> Tables() const {
    if (compression_ == nullptr) return {};
    return {compression_->tables.begin(), compression_->tables.end()};
  }

  absl::StatusOr<std::vector<Result>> RunPasses(const JacobianPlan& plan) {
    std::vector residences = {request_.into ? Residence::kDevice
                                            : ResidenceFor(request_.destination)};
    if (request_.pattern) residences.push_back(Residence::kHost);
    if (plan.join == nullptr) return RunPass(*plan.pass, /*first_color=*/0, residences);

    std::vector<Argument> arguments = Tables();
    for (int64_t pass = 0; pass < plan.pass_count; ++pass) {
      GW_ASSIGN_OR_RETURN(std::vector<Result> chunk,
                          RunPass(*plan.pass, pass * plan.chunk_size, {Residence::kDevice}));
      arguments.emplace_back(std::get<BufferRef>(std::move(chunk[0])));
    }
    return Execute(*plan.join, arguments, residences);
  }

  bool checks_rows() const { return task_.side == Side::kColumns; }

  std::optional<int64_t> FirstMismatch(const std::vector<Result>& results) const {
    const HostTensor tensor = {{DType::kInt64, {}}, std::get<std::string>(results.back())};
    const int64_t first = tensor.ToIntegers()[0];
    if (first == (checks_rows() ? outline_.row_count() : outline_.column_count())) return {};
    return first;
  }

  absl::Status CheckThoroughly() {
    task_.check = PatternCheck::kThorough;
    GW_ASSIGN_OR_RETURN(const auto plan,
                        JacobianPlan::Get(engine_, bound_, request_, outline_, task_, stats_));
    GW_ASSIGN_OR_RETURN(const std::vector<Result> results, RunPasses(*plan));
    const std::optional<int64_t> first = FirstMismatch(results);
    if (!first) return absl::OkStatus();
    return InvalidRequest("the pattern is wrong: ", checks_rows() ? "row " : "column ", *first,
                          " of the matrix has an entry that it lacks, or that it misplaces");
  }

  absl::Status DeliverValues(Result values) {
    if (!request_.into) {
      Deliver({kValues, request_.destination}, task_.values_type, std::move(values),
              result_.matrix);
      return absl::OkStatus();
    }
    // Only now, so that other writers don't wait for the computation.
    const ParametersRef& parameters = request_.into->parameters;
    transaction_.Lock({parameters});
    ParameterState state = *parameters->Snapshot();
    GW_RETURN_IF_ERROR(CheckFrozen(state));
    state.buffers[target_position_] = std::get<BufferRef>(std::move(values));
    transaction_.Stage(*parameters, std::move(state));
    return absl::OkStatus();
  }

  absl::Status DeliverPattern() {
    for (const auto& [name, tensor] : PatternTensors()) {
      Result result;
      if (request_.destination == Destination::kFetch) {
        result = std::string(tensor.bytes);
      } else if (request_.destination == Destination::kKeep) {
        const auto uploaded = engine_.device().Upload({tensor.bytes}, stats_);
        if (!uploaded.ok()) return DeviceFailure(uploaded.status());
        result = uploaded->front();
      }
      Deliver({name, request_.destination}, tensor.type, std::move(result), result_.matrix);
    }
    return absl::OkStatus();
  }

  Engine& engine_;
  const BoundCall& bound_;
  const JacobianRequest& request_;
  const JacobianOutline& outline_;
  Transaction& transaction_;
  CallStats& stats_;
  int64_t seed_ = 0;
  std::vector<Argument> arguments_;                 // The function's.
  std::shared_ptr<const Compression> compression_;  // Null for a dense matrix.
  int target_position_ = 0;
  JacobianTask task_;
  JacobianResult result_;
};

}  // namespace

absl::StatusOr<JacobianResult> ComputeJacobian(Engine& engine, const Call& call,
                                               const JacobianRequest& request,
                                               Transaction& transaction) {
  GW_RETURN_IF_ERROR(CheckRequest(call, request));
  GW_ASSIGN_OR_RETURN(const BoundCall bound, BoundCall::Create(call, transaction));
  GW_ASSIGN_OR_RETURN(const auto outline,
                      JacobianOutline::Get(engine, bound, request, transaction.stats()));
  return JacobianRun(engine, bound, request, *outline, transaction).Run();
}

}  // namespace gradwire

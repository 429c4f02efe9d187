// An optimizer's state, to and from named tensors.
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/engine/gradient_set.h"
#include "core/engine/optimizer.h"

namespace gradwire {
namespace {

constexpr absl::string_view kStep = "step";
constexpr absl::string_view kMaster = "master";
// Steps reach a rule as float64.
constexpr int64_t kMaxStepCount = int64_t{1} << 53;

TensorType StepType() { return {DType::kInt64, {}}; }

// What a tensor of state is of.
struct StateName {
  int position = 0;
  absl::string_view part;
};

absl::StatusOr<StateName> ParseName(const Optimizer& optimizer, absl::string_view name) {
  const Schema& schema = *optimizer.parameters()->schema();
  const std::vector<std::string>& state = optimizer.rule().state_names();
  if (const size_t dot = name.rfind('.'); dot != absl::string_view::npos) {
    const absl::string_view part = name.substr(dot + 1);
    const absl::StatusOr<int> position = schema.Find(name.substr(0, dot));
    if (position.ok() && IsFloat(schema[*position].type.dtype) &&
        (part == kStep || absl::c_linear_search(state, part) ||
         (part == kMaster && NeedsMaster(schema[*position].type)))) {
      return StateName{*position, part};
    }
  }
  return InvalidRequest("the optimizer has no state named ", Quote(name),
                        ": expected a float parameter's name, a dot and one of step, ",
                        absl::StrJoin(state, ", "), state.empty() ? "" : ", ",
                        "and for a 16-bit one master");
}

}  // namespace

absl::StatusOr<ParametersRef> ReadState(Engine& engine, const OptimizerRef& optimizer,
                                        Transaction& transaction) {
  // No step may come between the two snapshots.
  transaction.Lock({optimizer});
  const auto histories = optimizer->Snapshot();
  const auto parameters = optimizer->parameters()->Snapshot();
  const Schema& schema = *optimizer->parameters()->schema();

  std::vector<DeviceTensor> tensors;
  std::vector<int> step_places;
  std::vector<absl::string_view> step_bytes;
  for (int i = 0; i < schema.size(); ++i) {
    if (!IsFloat(schema[i].type.dtype)) continue;
    const ParameterHistory& history = (*histories)[i];
    const auto add = [&](absl::string_view part, TensorType type, BufferRef buffer) {
      tensors.push_back(
          {absl::StrCat(schema[i].name, ".", part), std::move(type), std::move(buffer)});
    };
    step_places.push_back(Count(tensors));
    step_bytes.push_back(BytesOf(absl::MakeConstSpan(&history.step_count, 1)));
    add(kStep, StepType(), nullptr);
    const TensorType type = GradientType(schema[i].type);
    for (int j = 0; j < Count(history.state); ++j) {
      if (history.state[j]) add(optimizer->rule().state_names()[j], type, history.state[j]);
    }
    if (history.HasMasterOf(parameters->buffers[i])) add(kMaster, type, history.master);
  }

  const auto steps = engine.device().Upload(step_bytes, transaction.stats());
  if (!steps.ok()) return DeviceFailure(steps.status());
  for (int i = 0; i < Count(step_places); ++i) tensors[step_places[i]].buffer = (*steps)[i];
  return AdoptFrozen(std::move(tensors));
}

absl::Status WriteState(Engine& engine, const OptimizerRef& optimizer, const ParameterSet& tensors,
                        Transaction& transaction) {
  transaction.Lock({optimizer});
  OptimizerState histories = *optimizer->Snapshot();
  const auto parameters = optimizer->parameters()->Snapshot();
  const auto given = tensors.Snapshot();
  const Schema& schema = *optimizer->parameters()->schema();
  const std::vector<std::string>& state = optimizer->rule().state_names();

  std::vector<int> stepped;
  std::vector<BufferRef> step_buffers;
  for (int i = 0; i < tensors.schema()->size(); ++i) {
    const auto& [name, type] = (*tensors.schema())[i];
    GW_ASSIGN_OR_RETURN(const StateName parsed, ParseName(*optimizer, name));
    const auto [position, part] = parsed;
    const TensorType expected = part == kStep ? StepType() : GradientType(schema[position].type);
    if (type != expected) {
      return InvalidRequest(Quote(name), " must be ", expected.ToString(), ", but is ",
                            type.ToString());
    }
    ParameterHistory& history = histories[position];
    if (part == kStep) {
      stepped.push_back(position);
      step_buffers.push_back(given->buffers[i]);
    } else if (part == kMaster) {
      history.master = given->buffers[i];
      history.rounded = parameters->buffers[position];
    } else {
      history.state[absl::c_find(state, part) - state.begin()] = given->buffers[i];
    }
  }

  const auto steps = engine.device().Download(step_buffers, transaction.stats());
  if (!steps.ok()) return DeviceFailure(steps.status());
  for (int i = 0; i < Count(stepped); ++i) {
    const int64_t count = HostTensor{StepType(), (*steps)[i]}.ToIntegers()[0];
    if (count < 0 || count > kMaxStepCount) {
      return InvalidRequest("the step count of ", Quote(schema[stepped[i]].name),
                            " must be from 0 to 2^53, but is ", count);
    }
    histories[stepped[i]].step_count = count;
  }
  transaction.Stage(*optimizer, std::move(histories));
  return absl::OkStatus();
}

}  // namespace gradwire

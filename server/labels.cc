#include "server/labels.h"

#include <array>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "core/base/status.h"
#include "core/engine/errors.h"

namespace gradwire::server {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

absl::Status CheckLabel(absl::string_view label) {
  constexpr size_t kMaxLabelBytes = 64;
  const auto is_allowed = [](char letter) { return absl::ascii_isalnum(letter) || letter == '_'; };
  if (label.size() <= kMaxLabelBytes && absl::c_all_of(label, is_allowed)) return absl::OkStatus();
  return InvalidRequest("the label ", Quote(label), " must be up to ", kMaxLabelBytes,
                        " letters, digits and underscores");
}

Labels::Handles HandlesOf(const v1::ComputeGradientResponse& reply) {
  Labels::Handles handles = {.outputs = reply.outputs().kept(),
                             .inputs = reply.input_gradients().kept()};
  for (const v1::GradientResult& result : reply.results()) {
    handles.targets.push_back(result.gradients());
  }
  if (!handles.targets.empty()) handles.main = handles.targets.front();
  return handles;
}

Labels::Handles HandlesOf(const v1::Outputs& outputs) {
  return {.main = outputs.kept(), .outputs = outputs.kept()};
}

Labels::Handles HandlesOf(const v1::EvaluateResponse& reply) {
  Labels::Handles handles = HandlesOf(reply.outputs());
  handles.tangents = reply.tangents().kept();
  handles.tape = reply.tape();
  return handles;
}

Labels::Handles HandlesOf(const v1::Step& step, const v1::StepResult& result) {
  switch (step.call_case()) {
    case v1::Step::kComputeGradient: return HandlesOf(result.compute_gradient());
    case v1::Step::kEvaluate: return HandlesOf(result.evaluate());
    case v1::Step::kComputeJacobian:
      return {.main = result.compute_jacobian().matrix().kept(),
              .outputs = result.compute_jacobian().outputs().kept()};
    case v1::Step::kFlatten: return HandlesOf(result.flatten().outputs());
    case v1::Step::kCreateParameters: return {result.create_parameters().parameters()};
    case v1::Step::kCloneParameters: return {result.clone_parameters().parameters()};
    case v1::Step::kSetTrainable: return {step.set_trainable().parameters()};
    case v1::Step::kCreateGraph: return {result.create_graph().graph()};
    case v1::Step::kCreateAccumulator: return {result.create_accumulator().gradients()};
    case v1::Step::kAddGradients: return {result.add_gradients().gradients()};
    case v1::Step::kClearGradients: return {step.clear_gradients().gradients()};
    case v1::Step::kCombine: return {result.combine().set()};
    case v1::Step::kUnflatten:
      return {step.unflatten().overwrite() ? step.unflatten().parameters()
                                           : result.unflatten().gradients()};
    case v1::Step::kCreateOptimizer: return {result.create_optimizer().optimizer()};
    case v1::Step::kStepOptimizer: return {step.step_optimizer().optimizer()};
    case v1::Step::kReadOptimizerState: return {result.read_optimizer_state().state()};
    case v1::Step::kWriteOptimizerState: return {step.write_optimizer_state().optimizer()};
    case v1::Step::kOpen: return {result.open().handle()};
    case v1::Step::kReadParameters:
    case v1::Step::kReadGradients:
    case v1::Step::kMeasure:
    case v1::Step::kDescribe:
    case v1::Step::kRelease:
    case v1::Step::CALL_NOT_SET: break;
  }
  return {};
}

// `part` is what follows the label. Empty where there is no such handle.
absl::string_view Select(const Labels::Handles& handles, absl::string_view part) {
  if (part.empty()) return handles.main;
  if (part == ".outputs") return handles.outputs;
  if (part == ".inputs") return handles.inputs;
  if (part == ".tangents") return handles.tangents;
  if (part == ".tape") return handles.tape;
  size_t target = 0;
  if (absl::SimpleAtoi(part.substr(1), &target) && target < handles.targets.size()) {
    return handles.targets[target];
  }
  return {};
}

}  // namespace

bool HoldsHandles(const FieldDescriptor& field) {
  constexpr auto kSingle =
      std::to_array<absl::string_view>({"cotangent_set", "gradients", "graph", "handle", "into",
                                        "kept", "optimizer", "parameters", "set", "state", "tape"});
  if (field.type() != FieldDescriptor::TYPE_STRING) return false;
  if (field.is_repeated()) return field.name() == "handles" || field.name() == "release";
  return absl::c_linear_search(kSingle, field.name());
}

absl::Status Labels::Prepare(v1::Step& step) const {
  GW_RETURN_IF_ERROR(CheckLabelOf(step));
  return ResolveAll(step);
}

absl::Status Labels::CheckLabelOf(const v1::Step& step) const {
  GW_RETURN_IF_ERROR(CheckLabel(step.label()));
  if (handles_.size() >= kMaxLabels && !step.label().empty() && !handles_.contains(step.label())) {
    return Failure(Reason::kLimitExceeded, "the stream has its limit of ", kMaxLabels,
                   " labels: use earlier ones again");
  }
  return absl::OkStatus();
}

void Labels::Record(const v1::Step& step, const v1::StepResult& result) {
  if (!step.label().empty()) handles_[step.label()] = HandlesOf(step, result);
}

absl::Status Labels::Resolve(std::string& handle) const {
  if (!handle.starts_with(kReferenceMark)) return absl::OkStatus();
  const absl::string_view reference = absl::string_view(handle).substr(1);
  const absl::string_view label = reference.substr(0, reference.find('.'));
  const auto found = handles_.find(label);
  if (found == handles_.end()) {
    return InvalidRequest(Quote(handle), " refers to nothing: no earlier step has that label");
  }
  const absl::string_view selected = Select(found->second, reference.substr(label.size()));
  if (selected.empty()) {
    return InvalidRequest(Quote(handle), " refers to nothing: that step gave no such handle");
  }
  handle = std::string(selected);
  return absl::OkStatus();
}

// No request can contain its own type, so the depth is that of the protocol's declarations.
absl::Status Labels::ResolveAll(Message& message) const {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const bool is_message = field->message_type() != nullptr && !field->is_map();
    if (is_message && field->is_repeated()) {
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        GW_RETURN_IF_ERROR(ResolveAll(*reflection.MutableRepeatedMessage(&message, field, i)));
      }
    } else if (is_message) {
      GW_RETURN_IF_ERROR(ResolveAll(*reflection.MutableMessage(&message, field)));
    } else if (HoldsHandles(*field) && field->is_repeated()) {
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        std::string handle = reflection.GetRepeatedString(message, field, i);
        GW_RETURN_IF_ERROR(Resolve(handle));
        reflection.SetRepeatedString(&message, field, i, std::move(handle));
      }
    } else if (HoldsHandles(*field)) {
      std::string handle = reflection.GetString(message, field);
      GW_RETURN_IF_ERROR(Resolve(handle));
      reflection.SetString(&message, field, std::move(handle));
    }
  }
  return absl::OkStatus();
}

}  // namespace gradwire::server

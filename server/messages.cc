#include "server/messages.h"

#include <chrono>
#include <utility>

#include "core/base/status.h"
#include "core/engine/errors.h"

namespace gradwire::server {
namespace {

absl::StatusOr<GraphRef> DecodeProgram(const v1::Computation& computation, CallContext& context) {
  if (computation.has_graph()) return context.Find<GraphRef>(computation.graph());
  if (computation.has_text()) return context.engine().Parse(computation.text(), context.stats());
  return InvalidRequest("the computation needs a graph or a text");
}

absl::StatusOr<Constant> DecodeConstant(const std::string& name, const v1::Constant& constant) {
  if (constant.has_bool_value()) return Constant(constant.bool_value());
  if (constant.has_int_value()) return Constant(constant.int_value());
  if (constant.has_float_value()) return Constant(constant.float_value());
  return InvalidRequest("the constant ", Quote(name), " has no value");
}

Sgd DecodeSgd(const v1::Sgd& sgd) {
  Sgd rule = {
      .momentum = sgd.momentum(), .nesterov = sgd.nesterov(), .weight_decay = sgd.weight_decay()};
  if (sgd.has_learning_rate()) rule.learning_rate = sgd.learning_rate();
  return rule;
}

AdamW DecodeAdamW(const v1::AdamW& adamw) {
  AdamW rule;
  if (adamw.has_learning_rate()) rule.learning_rate = adamw.learning_rate();
  if (adamw.has_beta1()) rule.beta1 = adamw.beta1();
  if (adamw.has_beta2()) rule.beta2 = adamw.beta2();
  if (adamw.has_epsilon()) rule.epsilon = adamw.epsilon();
  if (adamw.has_weight_decay()) rule.weight_decay = adamw.weight_decay();
  return rule;
}

void EncodeRule(const Sgd& rule, v1::OptimizerRule& encoded) {
  v1::Sgd& sgd = *encoded.mutable_sgd();
  sgd.set_learning_rate(rule.learning_rate);
  sgd.set_momentum(rule.momentum);
  sgd.set_nesterov(rule.nesterov);
  sgd.set_weight_decay(rule.weight_decay);
}

void EncodeRule(const AdamW& rule, v1::OptimizerRule& encoded) {
  v1::AdamW& adamw = *encoded.mutable_adamw();
  adamw.set_learning_rate(rule.learning_rate);
  adamw.set_beta1(rule.beta1);
  adamw.set_beta2(rule.beta2);
  adamw.set_epsilon(rule.epsilon);
  adamw.set_weight_decay(rule.weight_decay);
}

}  // namespace

absl::StatusOr<Call> DecodeComputation(const v1::Computation& computation, CallContext& context) {
  Call call = {.deterministic = computation.deterministic()};
  if (computation.has_seed()) call.seed = computation.seed();
  GW_ASSIGN_OR_RETURN(call.graph, DecodeProgram(computation, context));
  call.bindings.reserve(computation.parameters_size());
  for (const v1::ParameterBinding& binding : computation.parameters()) {
    GW_ASSIGN_OR_RETURN(ParametersRef parameters,
                        context.Find<ParametersRef>(binding.parameters()));
    call.bindings.push_back({std::move(parameters), binding.prefix()});
  }
  call.inputs.reserve(computation.inputs_size());
  for (const v1::Input& input : computation.inputs()) {
    GW_ASSIGN_OR_RETURN(TensorView tensor, context.decoder().Decode(input.tensor(), input.name()));
    call.inputs.push_back({input.name(), std::move(tensor), input.overrides()});
  }
  for (const auto& [name, constant] : computation.constants()) {
    GW_ASSIGN_OR_RETURN(call.constants[name], DecodeConstant(name, constant));
  }
  return call;
}

absl::StatusOr<UpdateRule> DecodeRule(const v1::OptimizerRule& rule) {
  if (rule.has_sgd()) return UpdateRule(DecodeSgd(rule.sgd()));
  if (rule.has_adamw()) return UpdateRule(DecodeAdamW(rule.adamw()));
  return InvalidRequest("the optimizer needs a rule: sgd or adamw");
}

absl::Status ReleaseObjects(const Strings& handles, CallContext& context) {
  for (const std::string& handle : handles) {
    GW_RETURN_IF_ERROR(HandleTable::CheckIsNotLease(handle));
    context.Release(handle);
  }
  return absl::OkStatus();
}

void Encode(Clock::duration duration, google::protobuf::Duration& encoded) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(duration);
  encoded.set_seconds(seconds.count());
  encoded.set_nanos(static_cast<int32_t>(std::chrono::nanoseconds(duration - seconds).count()));
}

void Encode(const CallStats& stats, const std::string& device, v1::CallStats& encoded) {
  encoded.set_launches(stats.launches);
  encoded.set_transfers(stats.transfers);
  encoded.set_host_waits(stats.host_waits);
  encoded.set_queue_seconds(stats.queue_seconds);
  encoded.set_compile_seconds(stats.compile_seconds);
  encoded.set_compute_seconds(stats.compute_seconds);
  encoded.set_device(device);
}

void Encode(const Contributions& contributions, v1::Contributions& encoded) {
  if (contributions.weight) encoded.set_weight(*contributions.weight);
  encoded.set_count(contributions.count);
  if (contributions.count == 0) return;
  encoded.set_oldest_version(contributions.oldest_version);
  encoded.set_newest_version(contributions.newest_version);
}

void Encode(const ParsedGraph& graph, v1::GraphInfo& encoded) {
  for (const std::string& variable : graph.program->variables()) encoded.add_variables(variable);
  encoded.set_default_output(graph.default_output);
}

void Encode(const Schema& schema, const ParameterState& state, v1::ParametersInfo& encoded) {
  for (int i = 0; i < schema.size(); ++i) {
    const auto& [name, type] = schema[i];
    v1::ParameterInfo& tensor = *encoded.add_tensors();
    tensor.set_name(name);
    tensor.set_dtype(EncodeDType(type.dtype));
    tensor.mutable_shape()->Add(type.shape.begin(), type.shape.end());
    tensor.set_trainable(state.trainable[i]);
  }
  encoded.set_version(state.version);
}

void Encode(const UpdateRule& rule, v1::OptimizerRule& encoded) {
  std::visit([&](const auto& settings) { EncodeRule(settings, encoded); }, rule);
}

}  // namespace gradwire::server

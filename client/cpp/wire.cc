#include "client/cpp/wire.h"

#include <utility>
#include <variant>

namespace gradwire::client {

static_assert(static_cast<int>(Dtype::kBool) == v1::DTYPE_BOOL &&
              static_cast<int>(Dtype::kFloat64) == v1::DTYPE_FLOAT64);

void Encode(const Names& names, WireNames& message) { message.Add(names.begin(), names.end()); }

void Encode(const Naming& naming, v1::Lifetime& message) {
  if (!naming.name.empty()) message.set_name(naming.name);
  message.set_open_existing(naming.exist_ok);
}

void Encode(const Tensor& tensor, v1::Tensor& message) {
  message.set_dtype(static_cast<v1::Dtype>(tensor.dtype()));
  message.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
  message.mutable_data()->assign(tensor.bytes().data(), tensor.bytes().size());
}

void Encode(const Constants::mapped_type& value, v1::Constant& message) {
  if (const auto* flag = std::get_if<bool>(&value)) {
    message.set_bool_value(*flag);
  } else if (const auto* integer = std::get_if<int64_t>(&value)) {
    message.set_int_value(*integer);
  } else {
    message.set_float_value(std::get<double>(value));
  }
}

void Encode(const Bindings& bindings, v1::Computation& message) {
  for (const Binding& binding : bindings.list) {
    if (const auto* parameters = std::get_if<Parameters>(&binding.value)) {
      v1::ParameterBinding& bound = *message.add_parameters();
      bound.set_parameters(parameters->id());
      if (!binding.name.empty()) bound.set_prefix(binding.name);
    } else {
      v1::Input& input = *message.add_inputs();
      input.set_name(binding.name);
      input.set_overrides(binding.overrides);
      Encode(std::get<Tensor>(binding.value), *input.mutable_tensor());
    }
  }
}

void Encode(const Constants& constants, v1::Computation& message) {
  for (const auto& [name, value] : constants) Encode(value, (*message.mutable_constants())[name]);
}

Stats Decode(const v1::CallStats& message) {
  return {.launches = message.launches(),
          .transfers = message.transfers(),
          .host_waits = message.host_waits(),
          .moved_bytes = message.moved_bytes(),
          .queue_seconds = message.queue_seconds(),
          .compile_seconds = message.compile_seconds(),
          .compute_seconds = message.compute_seconds(),
          .device = message.device()};
}

Contributions Decode(const v1::Contributions& message) {
  Contributions contributions{.count = message.count()};
  if (message.has_weight()) contributions.weight = message.weight();
  if (message.has_oldest_version()) contributions.oldest_version = message.oldest_version();
  if (message.has_newest_version()) contributions.newest_version = message.newest_version();
  return contributions;
}

ParametersInfo Decode(const v1::ParametersInfo& message) {
  ParametersInfo info{.version = message.version()};
  for (const v1::ParameterInfo& tensor : message.tensors()) {
    info.tensors.push_back({.name = tensor.name(),
                            .dtype = static_cast<Dtype>(tensor.dtype()),
                            .shape = {tensor.shape().begin(), tensor.shape().end()},
                            .trainable = tensor.trainable()});
  }
  return info;
}

Tensor TakeTensor(v1::Tensor& message) {
  return {static_cast<Dtype>(message.dtype()),
          Shape(message.shape().begin(), message.shape().end()),
          std::move(*message.mutable_data())};
}

TensorMap TakeTensors(WireTensors& message) {
  TensorMap tensors;
  for (v1::NamedTensor& entry : message) {
    tensors.emplace(entry.name(), TakeTensor(*entry.mutable_tensor()));
  }
  return tensors;
}

GradientMap TakeGradients(WireTensors& message) { return ToGradients(TakeEntries(message)); }

GradientEntries TakeEntries(WireTensors& message) {
  GradientEntries entries;
  for (v1::NamedTensor& named : message) {
    auto& entry = entries[named.name()];
    if (named.has_rows()) {
      entry = SparseRows{TakeTensor(*named.mutable_rows()), TakeTensor(*named.mutable_tensor())};
    } else if (named.has_tensor()) {
      entry = TakeTensor(*named.mutable_tensor());
    }
  }
  return entries;
}

TensorMap ToTensors(const GradientEntries& entries) {
  TensorMap tensors;
  for (const auto& [name, entry] : entries) tensors.emplace(name, std::get<Tensor>(entry));
  return tensors;
}

GradientMap ToGradients(const GradientEntries& entries) {
  GradientMap gradients;
  for (const auto& [name, entry] : entries) {
    std::optional<Tensor>& gradient = gradients[name];
    if (const auto* tensor = std::get_if<Tensor>(&entry)) gradient = *tensor;
  }
  return gradients;
}

}  // namespace gradwire::client

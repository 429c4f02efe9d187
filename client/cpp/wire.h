// Between the client's types and the protocol's messages.
#pragma once

#include <string>

#include "gradwire/graph.h"
#include "gradwire/v1/computation.pb.h"
#include "gradwire/v1/gradients.pb.h"
#include "gradwire/v1/parameters.pb.h"

namespace gradwire::client {

using WireNames = google::protobuf::RepeatedPtrField<std::string>;
using WireTensors = google::protobuf::RepeatedPtrField<v1::NamedTensor>;

void Encode(const Names& names, WireNames& message);
void Encode(const Naming& naming, v1::Lifetime& message);
void Encode(const Tensor& tensor, v1::Tensor& message);
void Encode(const Constants::mapped_type& value, v1::Constant& message);
void Encode(const Bindings& bindings, v1::Computation& message);
void Encode(const Constants& constants, v1::Computation& message);

// Without one, the connection chooses.
template <typename Request>
void SetRequestId(const RequestId& id, Request& request) {
  if (!id.empty()) request.mutable_request_id()->set_id(id);
}

Stats Decode(const v1::CallStats& message);
Contributions Decode(const v1::Contributions& message);
ParametersInfo Decode(const v1::ParametersInfo& message);

// These move the elements out of the message.
Tensor TakeTensor(v1::Tensor& message);
TensorMap TakeTensors(WireTensors& message);
GradientMap TakeGradients(WireTensors& message);
GradientEntries TakeEntries(WireTensors& message);

// For entries that are all dense and present, and for ones that are not sparse.
TensorMap ToTensors(const GradientEntries& entries);
GradientMap ToGradients(const GradientEntries& entries);

}  // namespace gradwire::client

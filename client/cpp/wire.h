// Between the client's types and the protocol's messages.
#pragma once

#include <string>
#include <vector>

#include "gradwire/graph.h"
#include "gradwire/v1/computation.pb.h"
#include "gradwire/v1/gradients.pb.h"

namespace gradwire::client {

using WireNames = google::protobuf::RepeatedPtrField<std::string>;
using WireTensors = google::protobuf::RepeatedPtrField<v1::NamedTensor>;

void Encode(const std::vector<std::string>& names, WireNames& message);
void Encode(const Tensor& tensor, v1::Tensor& message);
void Encode(const Bindings& bindings, v1::Computation& message);
void Encode(const Constants& constants, v1::Computation& message);

Stats Decode(const v1::CallStats& message);
Contributions Decode(const v1::Contributions& message);

// These move the elements out of the message.
TensorMap TakeTensors(WireTensors& message);
GradientMap TakeGradients(WireTensors& message);

}  // namespace gradwire::client

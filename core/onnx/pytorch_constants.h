#pragma once

#include <vector>

#include "core/onnx/model.h"
#include "core/onnx/schema.pb.h"

namespace gradwire::onnx {

// PyTorch's exporter makes initializers of buffers, masks and the numbers in formulas too. Where
// its metadata says which are the module's parameters, this fixes those that are not made from any.
void FixPyTorchConstants(const wire::Graph& graph, std::vector<Initializer>& initializers);

}  // namespace gradwire::onnx

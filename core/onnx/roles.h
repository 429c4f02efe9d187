#pragma once

#include <string>
#include <vector>

#include "core/onnx/model.h"

namespace gradwire::onnx {

// Drops the nodes that no output needs, and finds which values decide shapes, which initializers
// are running statistics, and which are fixed. `names` has the main graph's name for each value.
void AssignRoles(Model& model, const std::vector<std::string>& names);

}  // namespace gradwire::onnx

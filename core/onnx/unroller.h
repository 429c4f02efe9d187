#pragma once

#include <string>

#include "core/language/runtime/context.h"
#include "core/onnx/model.h"

namespace gradwire::onnx {

// Adds the model's nodes to the context's graph, for the shapes that its call binds, and defines
// the outputs among its bindings. In training it also defines each running statistic's UpdatedName.
// Throws GraphError.
void Unroll(const Model& model, language::Context& context);

std::string UpdatedName(const std::string& statistic);

}  // namespace gradwire::onnx

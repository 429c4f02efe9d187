#pragma once

#include <memory>

#include "core/language/prelude.h"
#include "core/onnx/model.h"

namespace gradwire::onnx {

// For Program::Parse. The model's ExternalConstants must have been filled. Of the initializers'
// bytes it keeps only those that decide shapes: a call binds the rest by name.
std::shared_ptr<const language::Prelude> AsPrelude(Model model);

}  // namespace gradwire::onnx

#pragma once

#include "absl/strings/string_view.h"

namespace gradwire::onnx {

// Walks a model's bytes before they are parsed. Says where a file is cut short or garbled, and
// refuses one that would take far more memory than its size. Throws GraphError.
void CheckWireFormat(absl::string_view bytes);

}  // namespace gradwire::onnx

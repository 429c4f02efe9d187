#pragma once

#include "absl/strings/string_view.h"
#include "core/onnx/model.h"
#include "core/onnx/schema.pb.h"

namespace gradwire::onnx {

// Takes the message's bytes. Its type is one that DTypeOf knows. `what` names it in a GraphError.
StoredTensor TakeTensor(wire::Tensor& message, absl::string_view what);

// Says that a tensor with no bytes has them at the start of the file `location`.
void MarkExternal(wire::Tensor& message, const std::string& location);

}  // namespace gradwire::onnx

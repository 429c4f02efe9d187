#pragma once

#include "absl/strings/string_view.h"
#include "core/onnx/model.h"
#include "core/onnx/schema.pb.h"

namespace gradwire::onnx {

// Takes the message's bytes. Its type is one that DTypeOf knows. `what` names it in a GraphError.
StoredTensor TakeTensor(wire::Tensor& message, absl::string_view what);

}  // namespace gradwire::onnx

// ONNX's numbers for the types of elements.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "core/tensor/host_tensor.h"

namespace gradwire::onnx {

// Nothing for a type that Gradwire lacks.
std::optional<DType> DTypeOf(int64_t data_type);
// For messages, of any number: "int8".
std::string DataTypeName(int64_t data_type);

// Throws GraphError for a bool other than 0 and 1, which kernels take for granted.
void CheckElements(const HostTensor& tensor, absl::string_view what);

}  // namespace gradwire::onnx

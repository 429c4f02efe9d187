#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "core/tensor/shape.h"

namespace gradwire::server {

// The row-major bytes of the transpose of a row-major tensor, which are also the tensor's own bytes
// in column-major order. The rank is at least 2.
std::string ReverseAxes(const TensorType& type, absl::string_view bytes);

}  // namespace gradwire::server

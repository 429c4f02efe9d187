// NumPy's .npy format, versions 1 to 3.
#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/formats/elements.h"
#include "gradwire/tensor.h"

namespace gradwire::client {

inline constexpr char kNpyMagic[] = "\x93NUMPY";

// An array of Python objects is refused, and never unpickled.
absl::StatusOr<Tensor> ReadNpy(absl::string_view bytes);

// NumPy has no bfloat16, so that is written as float32, which holds it exactly.
absl::Status WriteNpy(const Tensor& tensor, ByteSink write);

}  // namespace gradwire::client

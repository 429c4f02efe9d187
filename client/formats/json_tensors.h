// Tensors written in JSON.
#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "gradwire/tensor.h"

namespace gradwire::client {

// A number, a bool or nested lists give one tensor with an empty name. An object gives one for each
// key, with dots between nested keys. A tensor is bool, int64 or float64, as NumPy would choose.
// NaN and the infinities may be bare words or strings. `text` is UTF-8.
absl::StatusOr<NamedTensors> ReadJsonTensors(absl::string_view text);

}  // namespace gradwire::client

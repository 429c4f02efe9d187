// The safetensors format: the size of a JSON header, the header, and the tensors' bytes.
#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/formats/elements.h"
#include "gradwire/tensor.h"

namespace gradwire::client {

// In the header's order. Metadata is skipped.
absl::StatusOr<NamedTensors> ReadSafetensors(absl::string_view bytes);

absl::Status WriteSafetensors(const NamedTensors& tensors, ByteSink write);

}  // namespace gradwire::client

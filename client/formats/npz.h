// NumPy's .npz format: a zip archive of .npy files.
#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/formats/elements.h"
#include "gradwire/tensor.h"

namespace gradwire::client {

// In the archive's order. Each member's checksum is verified.
absl::StatusOr<NamedTensors> ReadNpz(absl::string_view bytes);

// Uncompressed, as numpy.savez writes it.
absl::Status WriteNpz(const NamedTensors& tensors, ByteSink write);

}  // namespace gradwire::client

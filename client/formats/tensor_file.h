// Files of tensors, in any of the formats. Nothing in this library touches a disk or a network.
#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/formats/elements.h"
#include "gradwire/tensor.h"

namespace gradwire::client {

enum class FileFormat { kSafetensors, kNpy, kNpz, kJson };

// By its extension, in either case.
std::optional<FileFormat> FormatOfPath(absl::string_view path);

struct TensorFile {
  FileFormat format;
  // A format without names gives one tensor, with an empty name.
  NamedTensors tensors;
};

// The first bytes decide the format. Where they don't, it is `expected`.
absl::StatusOr<TensorFile> ReadTensorFile(absl::string_view bytes, FileFormat expected);

// A .npy file takes just one tensor.
absl::Status WriteTensorFile(const NamedTensors& tensors, FileFormat format, ByteSink write);

}  // namespace gradwire::client

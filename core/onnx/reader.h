#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/onnx/model.h"

namespace gradwire::onnx {

// Reads a model's file, which is below 2 GiB, and opens no other. Errors are INVALID_ARGUMENT for a
// broken file, UNIMPLEMENTED with all that is unsupported, or RESOURCE_EXHAUSTED past a limit.
// `without_weights`, if given, is set to the file of a ModelSource.
absl::StatusOr<Model> ReadModel(std::string bytes, std::string* without_weights = nullptr);

// The external tensors whose bytes the program itself needs, and not just the device.
std::vector<StoredTensor*> ExternalConstants(Model& model);
// Gives one of those its bytes, which are as many as its type needs.
absl::Status FillExternal(StoredTensor& stored, std::string bytes);

}  // namespace gradwire::onnx

// What it takes to read a model again, without the weights that a parameter set holds.
#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "core/onnx/model.h"

namespace gradwire::onnx {

struct ModelSource {
  // An ONNX file. The initializers that only the device needs are marked external, and left out.
  std::string file;
  // The bytes of its ExternalConstants, by KeyOfRange.
  std::map<std::string, std::string> external;
};

// "OFFSET/SIZE/LOCATION", of a tensor that is still external.
std::string KeyOfRange(const StoredTensor& stored);

// Ready for AsPrelude. Errors are those of ReadModel.
absl::StatusOr<Model> RereadModel(const ModelSource& source);

}  // namespace gradwire::onnx

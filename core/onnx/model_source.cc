#include "core/onnx/model_source.h"

#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "core/onnx/reader.h"

namespace gradwire::onnx {

std::string KeyOfRange(const StoredTensor& stored) {
  return absl::StrCat(stored.external->offset_bytes, "/", stored.tensor.type.size_bytes(), "/",
                      stored.external->location);
}

absl::StatusOr<Model> RereadModel(const ModelSource& source) {
  GW_ASSIGN_OR_RETURN(Model model, ReadModel(source.file));
  for (StoredTensor* stored : ExternalConstants(model)) {
    const auto found = source.external.find(KeyOfRange(*stored));
    if (found == source.external.end() ||
        std::ssize(found->second) != stored->tensor.type.size_bytes()) {
      return absl::InvalidArgumentError("the model lacks the bytes of an external constant");
    }
    GW_RETURN_IF_ERROR(FillExternal(*stored, found->second));
  }
  return model;
}

}  // namespace gradwire::onnx

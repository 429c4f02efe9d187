#include "core/tensor/dtype.h"

namespace gradwire {

absl::string_view DTypeName(DType dtype) {
  static constexpr std::array kNames = {"bool",    "uint8",    "int32",   "int64",
                                        "float16", "bfloat16", "float32", "float64"};
  return kNames[static_cast<int>(dtype)];
}

std::optional<DType> DTypeFromName(absl::string_view name) {
  for (const DType dtype : kAllDTypes) {
    if (DTypeName(dtype) == name) return dtype;
  }
  return std::nullopt;
}

}  // namespace gradwire

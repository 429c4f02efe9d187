#include "core/onnx/data_types.h"

#include <array>

#include "absl/algorithm/container.h"
#include "core/language/error.h"

namespace gradwire::onnx {
namespace {

constexpr auto kDataTypeNames = std::to_array<absl::string_view>(
    {"undefined", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool",
     "float16", "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16"});

}  // namespace

std::optional<DType> DTypeOf(int64_t data_type) { return DTypeFromName(DataTypeName(data_type)); }

std::string DataTypeName(int64_t data_type) {
  if (data_type < 0 || data_type >= std::ssize(kDataTypeNames)) {
    return absl::StrCat("number ", data_type);
  }
  return std::string(kDataTypeNames[data_type]);
}

void CheckElements(const HostTensor& tensor, absl::string_view what) {
  const auto is_bit = [](char byte) { return (byte & ~1) == 0; };
  if (tensor.type.dtype != DType::kBool || absl::c_all_of(tensor.bytes, is_bit)) return;
  language::Fail(what, " has a bool that is neither 0 nor 1");
}

}  // namespace gradwire::onnx

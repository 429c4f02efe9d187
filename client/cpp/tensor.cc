#include "gradwire/tensor.h"

#include <bit>

#include "absl/strings/str_cat.h"

namespace gradwire::client {

static_assert(std::endian::native == std::endian::little, "elements go on the wire as they are");

absl::string_view DtypeName(Dtype dtype) {
  switch (dtype) {
    case Dtype::kBool: return "bool";
    case Dtype::kUint8: return "uint8";
    case Dtype::kInt32: return "int32";
    case Dtype::kInt64: return "int64";
    case Dtype::kFloat16: return "float16";
    case Dtype::kBFloat16: return "bfloat16";
    case Dtype::kFloat32: return "float32";
    case Dtype::kFloat64: return "float64";
  }
  return "unknown";
}

absl::Status Tensor::WrongDtypeError(Dtype wanted) const {
  return absl::InvalidArgumentError(
      absl::StrCat("the tensor holds ", DtypeName(dtype_), ", not ", DtypeName(wanted)));
}

}  // namespace gradwire::client

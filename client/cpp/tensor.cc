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

size_t ElementBytes(Dtype dtype) {
  switch (dtype) {
    case Dtype::kBool:
    case Dtype::kUint8: return 1;
    case Dtype::kFloat16:
    case Dtype::kBFloat16: return 2;
    case Dtype::kInt32:
    case Dtype::kFloat32: return 4;
    case Dtype::kInt64:
    case Dtype::kFloat64: break;
  }
  return 8;
}

absl::Status Tensor::WrongDtypeError(Dtype wanted) const {
  return absl::InvalidArgumentError(
      absl::StrCat("the tensor holds ", DtypeName(dtype_), ", not ", DtypeName(wanted)));
}

}  // namespace gradwire::client

// The elements of tensors: as files store them, one by one, and in other types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "gradwire/tensor.h"

namespace gradwire::client {

// Takes the next bytes of a file that is being written.
using ByteSink = absl::FunctionRef<absl::Status(absl::string_view)>;

// NumPy's limit. The server's is lower.
inline constexpr size_t kMaxFileRank = 64;

// A type of element that files can hold.
struct StoredType {
  absl::string_view safetensors_name;
  // Without the byte order. Empty if NumPy lacks the type.
  absl::string_view numpy_name;
  size_t size_bytes;
  bool is_signed;
  // What it is read as. An integer type that the server lacks is widened.
  Dtype dtype;
};

// These two give null for any other type.
const StoredType* FindSafetensorsType(absl::string_view name);
const StoredType* FindNumpyType(absl::string_view name);
const StoredType& StoredTypeOf(Dtype dtype);

struct StoredTensor {
  const StoredType* type = nullptr;
  Shape shape;
  bool big_endian = false;
  bool column_major = false;
};

// Fails unless `bytes` are just as many as the shape needs.
absl::StatusOr<Tensor> DecodeElements(const StoredTensor& stored, absl::string_view bytes);

std::optional<Dtype> ParseDtype(absl::string_view name);
// Such as "float32[2,3]", or "float32" for a scalar.
std::string TypeName(Dtype dtype, const Shape& shape);
inline bool IsFloatType(Dtype dtype) { return dtype >= Dtype::kFloat16; }

// The functions below need a tensor whose bytes match its shape.
size_t ElementCount(const Tensor& tensor);
double DoubleAt(const Tensor& tensor, size_t index);
// Not of a float tensor.
int64_t IntegerAt(const Tensor& tensor, size_t index);

// Rounds to a float type. Fails for a value that `dtype` cannot hold.
absl::StatusOr<Tensor> Convert(const Tensor& tensor, Dtype dtype);

}  // namespace gradwire::client

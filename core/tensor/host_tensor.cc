#include "core/tensor/host_tensor.h"

#include <bit>
#include <cstring>
#include <utility>

#include "core/tensor/half.h"

namespace gradwire {
namespace {

static_assert(std::endian::native == std::endian::little);

template <typename Stored>
void Write(char* to, Stored value) {
  std::memcpy(to, &value, sizeof value);
}

template <typename Stored>
Stored Read(const char* from) {
  Stored value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename Number>
void Encode(DType dtype, Number value, char* to) {
  switch (dtype) {
    case DType::kBool: return Write<uint8_t>(to, value != 0);
    case DType::kUInt8: return Write(to, static_cast<uint8_t>(value));
    case DType::kInt32: return Write(to, static_cast<int32_t>(value));
    case DType::kInt64: return Write(to, static_cast<int64_t>(value));
    case DType::kFloat16: return Write(to, FloatToFloat16(static_cast<float>(value)));
    case DType::kBFloat16: return Write(to, FloatToBFloat16(static_cast<float>(value)));
    case DType::kFloat32: return Write(to, static_cast<float>(value));
    case DType::kFloat64: return Write(to, static_cast<double>(value));
  }
}

template <typename Number>
Number Decode(DType dtype, const char* from) {
  switch (dtype) {
    case DType::kBool: return Read<uint8_t>(from) != 0;
    case DType::kUInt8: return Read<uint8_t>(from);
    case DType::kInt32: return Read<int32_t>(from);
    case DType::kInt64: return static_cast<Number>(Read<int64_t>(from));
    case DType::kFloat16: return static_cast<Number>(Float16ToFloat(Read<uint16_t>(from)));
    case DType::kBFloat16: return static_cast<Number>(BFloat16ToFloat(Read<uint16_t>(from)));
    case DType::kFloat32: return static_cast<Number>(Read<float>(from));
    case DType::kFloat64: break;
  }
  return static_cast<Number>(Read<double>(from));
}

template <typename Number>
HostTensor EncodeAll(TensorType type, absl::Span<const Number> values) {
  const size_t width = SizeBytes(type.dtype);
  std::string bytes(values.size() * width, '\0');
  for (size_t i = 0; i < values.size(); ++i) Encode(type.dtype, values[i], &bytes[i * width]);
  return {std::move(type), std::move(bytes)};
}

template <typename Number>
std::vector<Number> DecodeAll(const HostTensor& tensor) {
  const size_t width = SizeBytes(tensor.type.dtype);
  std::vector<Number> values(tensor.bytes.size() / width);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = Decode<Number>(tensor.type.dtype, &tensor.bytes[i * width]);
  }
  return values;
}

}  // namespace

HostTensor HostTensor::FromDoubles(TensorType type, absl::Span<const double> values) {
  return EncodeAll(std::move(type), values);
}

HostTensor HostTensor::FromIntegers(TensorType type, absl::Span<const int64_t> values) {
  return EncodeAll(std::move(type), values);
}

std::vector<double> HostTensor::ToDoubles() const { return DecodeAll<double>(*this); }
std::vector<int64_t> HostTensor::ToIntegers() const { return DecodeAll<int64_t>(*this); }

}  // namespace gradwire

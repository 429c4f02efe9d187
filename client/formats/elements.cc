#include "client/formats/elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cpp/status.h"
#include "client/formats/text.h"

namespace gradwire::client {
namespace {

// The first of each dtype is the one that is written.
constexpr StoredType kStoredTypes[] = {
    {"BOOL", "b1", 1, false, Dtype::kBool},  {"U8", "u1", 1, false, Dtype::kUint8},
    {"I32", "i4", 4, true, Dtype::kInt32},   {"I64", "i8", 8, true, Dtype::kInt64},
    {"F16", "f2", 2, true, Dtype::kFloat16}, {"BF16", "", 2, true, Dtype::kBFloat16},
    {"F32", "f4", 4, true, Dtype::kFloat32}, {"F64", "f8", 8, true, Dtype::kFloat64},
    {"I8", "i1", 1, true, Dtype::kInt32},    {"I16", "i2", 2, true, Dtype::kInt32},
    {"U16", "u2", 2, false, Dtype::kInt32},  {"U32", "u4", 4, false, Dtype::kInt64},
    {"U64", "u8", 8, false, Dtype::kInt64},
};

template <typename Field>
const StoredType* FindType(Field StoredType::* field, Field value) {
  for (const StoredType& type : kStoredTypes) {
    if (type.*field == value) return &type;
  }
  return nullptr;
}

template <typename T>
T LoadElement(absl::string_view bytes, size_t index) {
  T value;
  std::memcpy(&value, &bytes[index * sizeof(T)], sizeof(T));
  return value;
}

// The low bytes of a little-endian number are those of the narrower types.
void AppendLowBytes(uint64_t bits, Dtype dtype, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&bits), ElementBytes(dtype));
}

// One of the two 16-bit float formats.
struct ShortFloat {
  explicit ShortFloat(Dtype dtype)
      : fraction_bits(dtype == Dtype::kFloat16 ? 10 : 7),
        min_exponent(dtype == Dtype::kFloat16 ? -14 : -126),
        infinity(0x7FFF >> fraction_bits << fraction_bits) {}

  double Decode(uint16_t bits) const {
    const int magnitude = bits & 0x7FFF;
    const int binade = std::max((magnitude >> fraction_bits) - 1, 0);
    double value =
        std::ldexp(magnitude - (binade << fraction_bits), min_exponent + binade - fraction_bits);
    if (magnitude >= infinity) value = magnitude == infinity ? INFINITY : NAN;
    return bits == magnitude ? value : -value;
  }

  uint16_t Encode(double value) const {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (!std::isfinite(value)) return std::isnan(value) ? 0x7FFF : sign | infinity;
    const int exponent = std::max(std::ilogb(value), min_exponent);
    // A significand that rounds up carries into the exponent.
    const auto significand = std::lrint(std::ldexp(std::abs(value), fraction_bits - exponent));
    return sign |
           std::min<int64_t>(((exponent - min_exponent) << fraction_bits) + significand, infinity);
  }

  int fraction_bits;
  int min_exponent;
  int infinity;
};

absl::StatusOr<size_t> CountStoredBytes(const StoredTensor& stored) {
  if (stored.shape.size() > kMaxFileRank) return Malformed("it has ", stored.shape.size(), " axes");
  int64_t size_bytes = static_cast<int64_t>(stored.type->size_bytes);
  bool is_empty = false;
  for (const int64_t extent : stored.shape) {
    is_empty |= extent == 0;
    if (extent < 0 ||
        __builtin_mul_overflow(size_bytes, std::max<int64_t>(extent, 1), &size_bytes)) {
      return Malformed("the shape [", absl::StrJoin(stored.shape, ","), "] is impossible");
    }
  }
  return is_empty ? 0 : size_bytes;
}

std::string ToRowMajor(absl::string_view bytes, const Shape& shape, size_t element_bytes) {
  std::vector<size_t> strides = {element_bytes};
  for (const int64_t extent : shape) strides.push_back(strides.back() * extent);
  std::string result(bytes.size(), '\0');
  Shape index(shape.size());
  size_t from = 0;
  for (size_t to = 0; to < result.size(); to += element_bytes) {
    std::memcpy(&result[to], &bytes[from], element_bytes);
    for (size_t axis = shape.size(); axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < shape[axis]) break;
      from -= strides[axis + 1];
      index[axis] = 0;
    }
  }
  return result;
}

absl::StatusOr<std::string> WidenIntegers(absl::string_view bytes, const StoredType& type) {
  std::string wide;
  wide.reserve(bytes.size() / type.size_bytes * ElementBytes(type.dtype));
  const int spare_bits = 64 - 8 * static_cast<int>(type.size_bytes);
  for (size_t at = 0; at < bytes.size(); at += type.size_bytes) {
    uint64_t bits = 0;
    std::memcpy(&bits, &bytes[at], type.size_bytes);
    if (type.is_signed) {
      bits = static_cast<int64_t>(bits << spare_bits) >> spare_bits;
    } else if (!std::in_range<int64_t>(bits)) {
      return Malformed("it holds ", bits, ", which is beyond int64");
    }
    AppendLowBytes(bits, type.dtype, wide);
  }
  return wide;
}

// No value if a finite number would become infinite.
std::optional<uint64_t> FloatBits(double value, Dtype dtype) {
  if (dtype == Dtype::kFloat64) return std::bit_cast<uint64_t>(value);
  if (dtype == Dtype::kFloat32) {
    const auto rounded = static_cast<float>(value);
    if (std::isinf(rounded) != std::isinf(value)) return std::nullopt;
    return std::bit_cast<uint32_t>(rounded);
  }
  const ShortFloat format(dtype);
  const uint16_t bits = format.Encode(value);
  if (std::isinf(format.Decode(bits)) != std::isinf(value)) return std::nullopt;
  return bits;
}

std::optional<uint64_t> IntegerBits(const Tensor& tensor, size_t index, Dtype dtype) {
  int64_t value = 0;
  if (IsFloatType(tensor.dtype())) {
    const double number = DoubleAt(tensor, index);
    if (number != std::trunc(number) || std::abs(number) >= 0x1p63) return std::nullopt;
    value = static_cast<int64_t>(number);
  } else {
    value = IntegerAt(tensor, index);
  }
  const bool fits = dtype == Dtype::kBool ? value == 0 || value == 1
                    : dtype == Dtype::kUint8
                        ? std::in_range<uint8_t>(value)
                        : dtype == Dtype::kInt64 || std::in_range<int32_t>(value);
  if (!fits) return std::nullopt;
  return value;
}

}  // namespace

const StoredType* FindSafetensorsType(absl::string_view name) {
  return FindType(&StoredType::safetensors_name, name);
}

const StoredType* FindNumpyType(absl::string_view name) {
  return name.empty() ? nullptr : FindType(&StoredType::numpy_name, name);
}

const StoredType& StoredTypeOf(Dtype dtype) { return *FindType(&StoredType::dtype, dtype); }

absl::StatusOr<Tensor> DecodeElements(const StoredTensor& stored, absl::string_view bytes) {
  const StoredType& type = *stored.type;
  ASSIGN_OR_RETURN(const size_t size_bytes, CountStoredBytes(stored));
  if (bytes.size() != size_bytes) {
    return Malformed(bytes.size() < size_bytes ? "the data is cut short" : "the data is too long",
                     ": the shape [", absl::StrJoin(stored.shape, ","), "] needs ", size_bytes,
                     " bytes, but there are ", bytes.size());
  }
  std::string elements =
      stored.column_major ? ToRowMajor(bytes, stored.shape, type.size_bytes) : std::string(bytes);
  if (stored.big_endian) {
    for (size_t at = 0; at < size_bytes; at += type.size_bytes) {
      std::reverse(&elements[at], &elements[at + type.size_bytes]);
    }
  }
  if (type.dtype == Dtype::kBool) {
    for (char& byte : elements) byte = static_cast<char>(byte != 0);
  } else if (&type != &StoredTypeOf(type.dtype)) {
    ASSIGN_OR_RETURN(elements, WidenIntegers(elements, type));
  }
  return Tensor(type.dtype, stored.shape, std::move(elements));
}

std::optional<Dtype> ParseDtype(absl::string_view name) {
  for (const StoredType& type : kStoredTypes) {
    if (DtypeName(type.dtype) == name) return type.dtype;
  }
  return std::nullopt;
}

std::string TypeName(Dtype dtype, const Shape& shape) {
  if (shape.empty()) return std::string(DtypeName(dtype));
  return absl::StrCat(DtypeName(dtype), "[", absl::StrJoin(shape, ","), "]");
}

size_t ElementCount(const Tensor& tensor) {
  return tensor.bytes().size() / ElementBytes(tensor.dtype());
}

double DoubleAt(const Tensor& tensor, size_t index) {
  switch (tensor.dtype()) {
    case Dtype::kFloat64: return LoadElement<double>(tensor.bytes(), index);
    case Dtype::kFloat32: return LoadElement<float>(tensor.bytes(), index);
    case Dtype::kFloat16:
    case Dtype::kBFloat16:
      return ShortFloat(tensor.dtype()).Decode(LoadElement<uint16_t>(tensor.bytes(), index));
    default: return static_cast<double>(IntegerAt(tensor, index));
  }
}

int64_t IntegerAt(const Tensor& tensor, size_t index) {
  switch (tensor.dtype()) {
    case Dtype::kInt64: return LoadElement<int64_t>(tensor.bytes(), index);
    case Dtype::kInt32: return LoadElement<int32_t>(tensor.bytes(), index);
    default: return LoadElement<uint8_t>(tensor.bytes(), index);
  }
}

absl::StatusOr<Tensor> Convert(const Tensor& tensor, Dtype dtype) {
  if (tensor.dtype() == dtype) return tensor;
  const size_t count = ElementCount(tensor);
  std::string bytes;
  bytes.reserve(count * ElementBytes(dtype));
  for (size_t i = 0; i < count; ++i) {
    const std::optional<uint64_t> bits =
        IsFloatType(dtype) ? FloatBits(DoubleAt(tensor, i), dtype) : IntegerBits(tensor, i, dtype);
    if (!bits) return Malformed(DtypeName(dtype), " cannot hold ", DoubleAt(tensor, i));
    AppendLowBytes(*bits, dtype, bytes);
  }
  return Tensor(dtype, tensor.shape(), std::move(bytes));
}

}  // namespace gradwire::client

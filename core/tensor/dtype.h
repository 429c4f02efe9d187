#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"

namespace gradwire {

enum class DType : uint8_t {
  kBool,  // One byte, 0 or 1.
  kUInt8,
  kInt32,
  kInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
};

inline constexpr std::array kAllDTypes = {DType::kBool,    DType::kUInt8,   DType::kInt32,
                                          DType::kInt64,   DType::kFloat16, DType::kBFloat16,
                                          DType::kFloat32, DType::kFloat64};

// NumPy's name, such as "float32".
absl::string_view DTypeName(DType dtype);
std::optional<DType> DTypeFromName(absl::string_view name);

constexpr int SizeBytes(DType dtype) {
  constexpr std::array kSizes = {1, 1, 4, 8, 2, 2, 4, 8};
  return kSizes[static_cast<int>(dtype)];
}

constexpr bool IsFloat(DType dtype) { return dtype >= DType::kFloat16; }
constexpr bool IsInteger(DType dtype) { return dtype != DType::kBool && !IsFloat(dtype); }

// The type that arithmetic on `dtype` is done in. The 16-bit floats and uint8 are only stored.
constexpr DType ComputeType(DType dtype) {
  if (dtype == DType::kFloat16 || dtype == DType::kBFloat16) return DType::kFloat32;
  return dtype == DType::kUInt8 ? DType::kInt32 : dtype;
}

}  // namespace gradwire

#pragma once

#include <algorithm>
#include <array>
#include <type_traits>
#include <vector>

#include "core/cpu/simd/routines.h"

namespace gradwire::cpu {

template <typename T>
inline constexpr DType kDTypeOf =
    std::is_floating_point_v<T> ? (sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64)
                                : (sizeof(T) == 4 ? DType::kInt32 : DType::kInt64);

// Runs a map on operands of one length, giving it the padding that it needs.
template <typename Result, typename... T>
std::vector<Result> RunRoutine(MapRoutine routine, std::vector<T>... operands) {
  const size_t count = std::max({operands.size()...});
  (operands.resize(count + kOverreadBytes), ...);
  const std::array table = {Operand{reinterpret_cast<std::byte*>(operands.data())}...};
  std::vector<Result> result(count + kGranule);
  routine(table.data(), result.data(), static_cast<int64_t>(count));
  result.resize(count);
  return result;
}

}  // namespace gradwire::cpu

// The loops that kernels are interpreted with. Each Find function picks the form for the best
// instruction set that this processor has. They know nothing of plans.
//
// Lanes are int32, int64, float32 or float64; a bool is an int32 of 0 or 1. Unless a routine is
// called exact, it rounds `count` up to a whole granule, and reads and writes that far.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/graph/elementwise.h"
#include "core/tensor/dtype.h"

namespace gradwire::cpu {

inline constexpr int64_t kGranule = 16;  // Elements. The widest vector holds this many.
// Any routine may read this far past the end of an operand, so all memory is padded with it.
inline constexpr int64_t kOverreadBytes = 256;
inline constexpr int64_t kSplatBytes = 512;

constexpr DType LaneType(DType dtype) {
  return dtype == DType::kBool ? DType::kInt32 : ComputeType(dtype);
}

// Calls `visitor` with a zero of the C++ type.
template <typename Visitor>
auto VisitLaneType(DType lane_type, const Visitor& visitor) {
  if (lane_type == DType::kInt32) return visitor(int32_t{});
  if (lane_type == DType::kInt64) return visitor(int64_t{});
  return lane_type == DType::kFloat32 ? visitor(float{}) : visitor(double{});
}

// The type that long reductions are finished in.
constexpr DType WideType(DType dtype) { return IsFloat(dtype) ? DType::kFloat64 : DType::kInt64; }

// An array, or with a mask of 0 a splat: kSplatBytes that stand for an array of any length.
struct Operand {
  std::byte* data = nullptr;
  int64_t index_mask = -1;

  template <typename T>
  T* At(int64_t index) const {
    return reinterpret_cast<T*>(data) + (index & index_mask);
  }
};

// The result overlaps no operand.
using MapRoutine = void (*)(const Operand* operands, void* result, int64_t count);

// `lane_type` is that of the last operand, except for kUniform, where it is the result's. Not for
// kCast or kCheckIndex.
MapRoutine FindMap(Elementwise op, DType lane_type);

// Between any two lane types as kCast defines it, or between a lane type and a type that is stored
// for it. To bool, it takes only 0 and 1.
MapRoutine FindConversion(DType from, DType to);

// kCheckIndex, from its index and size. Returns the first element out of range, or -1.
using IndexCheck = int64_t (*)(const Operand* operands, int64_t* result, int64_t count);
IndexCheck FindIndexCheck();

// Writes each of `rows` values `width` times over, and up to a granule more.
using RepeatRoutine = void (*)(const void* values, void* result, int64_t rows, int64_t width);
RepeatRoutine FindRepeat(DType lane_type);

// Exact. Other threads see the bytes once this one has called hwy::FlushStream.
void CopyPastCaches(const std::byte* from, std::byte* to, int64_t size_bytes);

struct Reducer {
  // Combines exactly `count` values into one total of the wide type.
  void (*fold)(const void* values, int64_t count, void* total);
  // Reduces each run of `width` values to one. Writes up to a granule past the last.
  void (*fold_rows)(const void* values, int64_t rows, int64_t width, void* result);
  // Combines values[i] into target[i * stride], exactly.
  void (*combine)(const void* values, int64_t count, void* target, int64_t stride);
  // Combines values[i] into target[i * stride + indices[i] * index_stride], in order and exactly.
  void (*scatter)(const void* values, int64_t count, void* target, int64_t stride,
                  const int64_t* indices, int64_t index_stride);
};
const Reducer& FindReducer(Combiner combiner, DType lane_type);

// Such as "AVX-512".
const char* InstructionSetName();

}  // namespace gradwire::cpu

// Loops that change a value's type or layout.

#include <cstring>

#include "core/base/math.h"
#include "core/cpu/simd/routines.h"
#include "core/tensor/half.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/simd/conversions.cc"
#include "hwy/foreach_target.h"
// clang-format on

#include "core/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

template <typename From, typename To>
HWY_INLINE To Cast(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    constexpr To kLowest = std::numeric_limits<To>::lowest();
    constexpr From kLimit = -static_cast<From>(kLowest);
    const From safe = x > -kLimit && x < kLimit ? x : 0;
    const To truncated = static_cast<To>(safe);
    const To above_lowest = x <= -kLimit ? kLowest : truncated;
    return x >= kLimit ? std::numeric_limits<To>::max() : above_lowest;
  } else {
    return static_cast<To>(x);
  }
}

HWY_INLINE float WidenBFloat16(uint16_t bits) {
  return __builtin_bit_cast(float, uint32_t{bits} << 16);
}

HWY_INLINE uint16_t NarrowToBFloat16(float x) {
  const auto bits = __builtin_bit_cast(uint32_t, x);
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  return is_nan ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

// The compiler vectorises these: Highway lacks many of the pairs, and differs from kCast in others.
template <typename From, typename To, To (*kConvert)(From) = Cast<From, To>>
void Convert(const Operand* operands, void* result, int64_t count) {
  const Operand x = operands[0];
  for (int64_t i = 0; i < count; i += kGranule) {
    const From* from = x.At<From>(i);
    To* to = static_cast<To*>(result) + i;
#pragma omp simd
    for (int lane = 0; lane < kGranule; ++lane) to[lane] = kConvert(from[lane]);
  }
}

#if GW_HAS_AVX
constexpr hn::Rebind<hwy::float16_t, Tag<float>> kHalves;

void FromFloat16(const Operand* operands, void* result, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes<float>) {
    const auto halves = hn::LoadU(kHalves, operands[0].At<hwy::float16_t>(i));
    hn::StoreU(hn::PromoteTo(Tag<float>(), halves), Tag<float>(), static_cast<float*>(result) + i);
  }
}

void ToFloat16(const Operand* operands, void* result, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes<float>) {
    const Floats x = hn::LoadU(Tag<float>(), operands[0].At<float>(i));
    hn::StoreU(hn::DemoteTo(kHalves, x), kHalves, static_cast<hwy::float16_t*>(result) + i);
  }
}
#else
// Highway's portable forms neither round to nearest nor keep infinities.
void FromFloat16(const Operand* operands, void* result, int64_t count) {
  Convert<uint16_t, float, Float16ToFloat>(operands, result, count);
}

void ToFloat16(const Operand* operands, void* result, int64_t count) {
  Convert<float, uint16_t, FloatToFloat16>(operands, result, count);
}
#endif

MapRoutine ChooseConversion(DType from, DType to) {
  if (from == DType::kFloat16) return FromFloat16;
  if (to == DType::kFloat16) return ToFloat16;
  if (from == DType::kBFloat16) return Convert<uint16_t, float, WidenBFloat16>;
  if (to == DType::kBFloat16) return Convert<float, uint16_t, NarrowToBFloat16>;
  if (SizeBytes(from) == 1) return Convert<uint8_t, int32_t>;
  if (SizeBytes(to) == 1) {
    return from == DType::kInt64 ? Convert<int64_t, uint8_t> : Convert<int32_t, uint8_t>;
  }
  return VisitLaneType(from, [to]<typename From>(From /*zero*/) {
    return VisitLaneType(to, []<typename To>(To /*zero*/) { return &Convert<From, To>; });
  });
}

// Each row's last vector runs into the next row, which then overwrites it.
template <typename D, typename T>
HWY_INLINE void RepeatWith(D tag, const T* values, T* result, int64_t rows, int64_t width) {
  for (int64_t row = 0; row < rows; ++row) {
    const auto value = hn::Set(tag, values[row]);
    for (int64_t i = 0; i < width; i += hn::Lanes(tag)) {
      hn::StoreU(value, tag, result + row * width + i);
    }
  }
}

template <typename T>
void Repeat(const void* values, void* result, int64_t rows, int64_t width) {
  const auto* from = static_cast<const T*>(values);
  if (width <= 4) {
    RepeatWith(hn::CappedTag<T, 4>(), from, static_cast<T*>(result), rows, width);
  } else {
    RepeatWith(Tag<T>(), from, static_cast<T*>(result), rows, width);
  }
}

RepeatRoutine ChooseRepeat(DType lane_type) {
  return VisitLaneType(lane_type, []<typename T>(T /*zero*/) { return &Repeat<T>; });
}

void StreamWholeLines(const std::byte* from, std::byte* to, int64_t size_bytes) {
  constexpr int64_t kLineBytes = 64;
  const hn::CappedTag<uint32_t, kLineBytes / 4> tag;
  const auto address = reinterpret_cast<int64_t>(to);
  const bool has_words = (reinterpret_cast<int64_t>(from) - address) % 4 == 0;
  const int64_t begin =
      has_words ? std::min(RoundUp(address, kLineBytes) - address, size_bytes) : size_bytes;
  const int64_t end = begin + (size_bytes - begin) / kLineBytes * kLineBytes;
  std::memcpy(to, from, begin);
  for (int64_t i = begin; i < end; i += 4 * hn::Lanes(tag)) {
    hn::Stream(hn::LoadU(tag, reinterpret_cast<const uint32_t*>(from + i)), tag,
               reinterpret_cast<uint32_t*>(to + i));
  }
  std::memcpy(to + end, from + end, size_bytes - end);
}

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(ChooseConversion);
HWY_EXPORT(ChooseRepeat);
HWY_EXPORT(StreamWholeLines);

MapRoutine FindConversion(DType from, DType to) {
  return HWY_DYNAMIC_DISPATCH(ChooseConversion)(from, to);
}

RepeatRoutine FindRepeat(DType lane_type) { return HWY_DYNAMIC_DISPATCH(ChooseRepeat)(lane_type); }

void CopyPastCaches(const std::byte* from, std::byte* to, int64_t size_bytes) {
  HWY_DYNAMIC_DISPATCH(StreamWholeLines)(from, to, size_bytes);
}

}  // namespace gradwire::cpu
#endif

#include "core/tensor/half.h"

#include <bit>
#include <cmath>

namespace gradwire {
namespace {

uint32_t ShiftRightToNearestEven(uint32_t bits, int shift) {
  const uint32_t is_odd = (bits >> shift) & 1;
  return (bits + (1U << (shift - 1)) - 1 + is_odd) >> shift;
}

}  // namespace

float Float16ToFloat(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7fffU;
  const float value = magnitude >= 0x7c00U
                          ? std::bit_cast<float>(0x7f800000U | (magnitude << 13))
                          : std::bit_cast<float>(magnitude << 13) * 0x1p112F;  // Moves the bias.
  return (bits & 0x8000U) != 0 ? -value : value;
}

float BFloat16ToFloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

uint16_t FloatToFloat16(float value) {
  const uint32_t sign = std::signbit(value) ? 0x8000U : 0;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7e00U;
  if (magnitude >= 65520.0F) return sign | 0x7c00U;
  if (magnitude < 0x1p-14F) return sign | static_cast<uint32_t>(std::lrint(magnitude * 0x1p24F));
  return sign | ShiftRightToNearestEven(std::bit_cast<uint32_t>(magnitude) - (112U << 23), 13);
}

uint16_t FloatToBFloat16(float value) {
  if (std::isnan(value)) return 0x7fc0;
  return ShiftRightToNearestEven(std::bit_cast<uint32_t>(value), 16);
}

}  // namespace gradwire

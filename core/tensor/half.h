// The two 16-bit float formats, as bit patterns. Narrowing rounds to nearest, ties to even.
#pragma once

#include <cstdint>

namespace gradwire {

float Float16ToFloat(uint16_t bits);
float BFloat16ToFloat(uint16_t bits);
uint16_t FloatToFloat16(float value);
uint16_t FloatToBFloat16(float value);

}  // namespace gradwire

#if defined(GRADWIRE_CPU_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_CPU_TRANSPOSE_INL_H
#undef GRADWIRE_CPU_TRANSPOSE_INL_H
#else
#define GRADWIRE_CPU_TRANSPOSE_INL_H
#endif

#include "core/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

// Four elements down each of four columns.
HWY_INLINE void TransposeSquare(const float* from, const int64_t* columns, float* to,
                                int64_t stride) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < 16; ++i) to[i / 4 * stride + i % 4] = from[columns[i % 4] + i / 4];
#else
  const hn::Full128<float> four;
  const auto a = hn::LoadU(four, from + columns[0]);
  const auto b = hn::LoadU(four, from + columns[1]);
  const auto c = hn::LoadU(four, from + columns[2]);
  const auto d = hn::LoadU(four, from + columns[3]);
  const auto ac_low = hn::InterleaveLower(four, a, c);
  const auto bd_low = hn::InterleaveLower(four, b, d);
  const auto ac_high = hn::InterleaveUpper(four, a, c);
  const auto bd_high = hn::InterleaveUpper(four, b, d);
  hn::StoreU(hn::InterleaveLower(four, ac_low, bd_low), four, to);
  hn::StoreU(hn::InterleaveUpper(four, ac_low, bd_low), four, to + stride);
  hn::StoreU(hn::InterleaveLower(four, ac_high, bd_high), four, to + 2 * stride);
  hn::StoreU(hn::InterleaveUpper(four, ac_high, bd_high), four, to + 3 * stride);
#endif
}

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

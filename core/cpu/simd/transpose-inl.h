#if defined(GRADWIRE_CPU_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_CPU_TRANSPOSE_INL_H
#undef GRADWIRE_CPU_TRANSPOSE_INL_H
#else
#define GRADWIRE_CPU_TRANSPOSE_INL_H
#endif

#include "core/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR
// Four elements down each of columns 0, 4, 8 and so on, one column after another.
template <typename D>
HWY_INLINE hn::Vec<D> LoadEveryFourth(D tag, const float* from, const int64_t* columns) {
  if constexpr (hn::MaxLanes(D()) > 4) {
    const hn::Half<D> half;
    return hn::Combine(tag, LoadEveryFourth(half, from, columns + hn::MaxLanes(half)),
                       LoadEveryFourth(half, from, columns));
  } else {
    return hn::LoadU(tag, from + columns[0]);
  }
}
#endif

// Four elements down each of as many columns as the vector has lanes.
template <typename D>
HWY_INLINE void TransposeFourRows([[maybe_unused]] D tag, const float* from, const int64_t* columns,
                                  float* to, int64_t stride) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < 4; ++i) to[i * stride] = from[columns[0] + i];
#else
  const auto a = LoadEveryFourth(tag, from, columns);
  const auto b = LoadEveryFourth(tag, from, columns + 1);
  const auto c = LoadEveryFourth(tag, from, columns + 2);
  const auto d = LoadEveryFourth(tag, from, columns + 3);
  const auto ac_low = hn::InterleaveLower(tag, a, c);
  const auto bd_low = hn::InterleaveLower(tag, b, d);
  const auto ac_high = hn::InterleaveUpper(tag, a, c);
  const auto bd_high = hn::InterleaveUpper(tag, b, d);
  hn::StoreU(hn::InterleaveLower(tag, ac_low, bd_low), tag, to);
  hn::StoreU(hn::InterleaveUpper(tag, ac_low, bd_low), tag, to + stride);
  hn::StoreU(hn::InterleaveLower(tag, ac_high, bd_high), tag, to + 2 * stride);
  hn::StoreU(hn::InterleaveUpper(tag, ac_high, bd_high), tag, to + 3 * stride);
#endif
}

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

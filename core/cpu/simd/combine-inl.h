// Combining vectors, and the lanes of one.
#if defined(GRADWIRE_CPU_COMBINE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_CPU_COMBINE_INL_H
#undef GRADWIRE_CPU_COMBINE_INL_H
#else
#define GRADWIRE_CPU_COMBINE_INL_H
#endif

#include "core/cpu/simd/elementwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

template <Combiner kCombiner, typename V>
HWY_INLINE V Combine(V a, V b) {
  if constexpr (kCombiner == Combiner::kSum) return a + b;
  if constexpr (kCombiner == Combiner::kProduct) return Multiply(a, b);
  if constexpr (kCombiner == Combiner::kMax) return Maximum(a, b);
  if constexpr (kCombiner == Combiner::kMin) return Minimum(a, b);
}

template <Combiner kCombiner, typename T>
HWY_INLINE T CombineScalars(T a, T b) {
  const hn::CappedTag<T, 1> one;
  return hn::GetLane(Combine<kCombiner>(hn::Set(one, a), hn::Set(one, b)));
}

template <Combiner kCombiner, typename T>
HWY_INLINE Vector<T> Identity() {
  using Limits = std::numeric_limits<T>;
  constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  constexpr T kLowest = Limits::has_infinity ? -kHighest : Limits::lowest();
  constexpr std::array<T, 4> kIdentities = {0, 1, kLowest, kHighest};
  return hn::Set(Tag<T>(), kIdentities[static_cast<int>(kCombiner)]);
}

// Makes all but the first `count` lanes count for nothing.
template <Combiner kCombiner, typename V>
HWY_INLINE V KeepFirst(V x, int64_t count) {
  return hn::IfThenElse(hn::FirstN(hn::DFromV<V>(), count), x, Identity<kCombiner, Lane<V>>());
}

template <Combiner kCombiner, typename V>
HWY_INLINE Lane<V> CombineLanes(V x) {
  if constexpr (hn::MaxLanes(hn::DFromV<V>()) == 1) {
    return hn::GetLane(x);
  } else {
#if HWY_TARGET != HWY_SCALAR
    const hn::Half<hn::DFromV<V>> half;
    return CombineLanes<kCombiner>(
        Combine<kCombiner>(hn::LowerHalf(half, x), hn::UpperHalf(half, x)));
#endif
  }
}

// Combines the lanes into a total of the wide type.
template <Combiner kCombiner, typename V>
HWY_INLINE void FoldLanes(V x, void* total) {
  using Wide = std::conditional_t<kIsFloat<V>, double, int64_t>;
  Wide& wide = *static_cast<Wide*>(total);
  wide = CombineScalars<kCombiner, Wide>(wide, CombineLanes<kCombiner>(x));
}

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

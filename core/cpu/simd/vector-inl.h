// Vector types, and the basics in which Highway's targets differ from each other or from C.
// Like every -inl.h here, it is compiled once for each target.
#if defined(GRADWIRE_CPU_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADWIRE_CPU_VECTOR_INL_H
#undef GRADWIRE_CPU_VECTOR_INL_H
#else
#define GRADWIRE_CPU_VECTOR_INL_H
#endif

#include <array>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "hwy/highway.h"

#undef GW_HAS_AVX
#define GW_HAS_AVX (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3)

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using Tag = hn::ScalableTag<T>;
template <typename T>
using Vector = hn::Vec<Tag<T>>;
template <typename T>
inline constexpr int64_t kLanes = hn::MaxLanes(Tag<T>());
template <typename V>
using Lane = hn::TFromV<V>;
template <typename V>
inline constexpr bool kIsFloat = std::is_floating_point_v<Lane<V>>;

using Floats = Vector<float>;
using Doubles = Vector<double>;

template <typename V>
HWY_INLINE V Like(V /*like*/, double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<Lane<V>>(value));
}

template <typename V>
HWY_INLINE V Magnitude(V x) {
  return hn::AndNot(hn::SignBit(hn::DFromV<V>()), x);
}

// These two give NaN where `x` is NaN.
template <typename V>
HWY_INLINE V AtMost(V x, double limit) {
#if GW_HAS_AVX
  return hn::Min(Like(x, limit), x);
#else
  return hn::IfThenElse(hn::Gt(x, Like(x, limit)), Like(x, limit), x);
#endif
}

template <typename V>
HWY_INLINE V AtLeast(V x, double limit) {
#if GW_HAS_AVX
  return hn::Max(Like(x, limit), x);
#else
  return hn::IfThenElse(hn::Lt(x, Like(x, limit)), Like(x, limit), x);
#endif
}

template <typename V>
HWY_INLINE auto ToArray(V x) {
  std::array<Lane<V>, hn::MaxLanes(hn::DFromV<V>())> lanes;
  hn::StoreU(x, hn::DFromV<V>(), lanes.data());
  return lanes;
}

// Applies a scalar function, for what has no vector form.
template <typename Function, typename V, typename... Others>
HWY_INLINE V EachLane(Function function, V x, Others... others) {
  auto lanes = ToArray(x);
  for (size_t i = 0; i < lanes.size(); ++i) lanes[i] = function(lanes[i], ToArray(others)[i]...);
  return hn::LoadU(hn::DFromV<V>(), lanes.data());
}

}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// Each link ends by jumping to the next, with the held vectors as arguments. The calling convention
// keeps eight of them in registers, so a link costs its arithmetic and one predictable jump.
#include "core/cpu/simd/strand.h"

#include <utility>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/simd/strand.cc"
#include "hwy/foreach_target.h"
// clang-format on

#include "core/cpu/simd/combine-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

using enum Link::Kind;

constexpr Tag<float> kTag;
constexpr int64_t kStep = kLanes<float>;
constexpr int kMostVectors = 8;
static_assert(kMostVectors * sizeof(Floats) <= kSplatBytes);

// A bool is held as the bits of its int32.
template <Elementwise kOp>
HWY_INLINE Floats ComputeBits(Floats a, Floats b) {
  if constexpr (IsComparison(kOp)) {
    return hn::IfThenElseZero(Compare<kOp>(a, b), hn::BitCast(kTag, hn::Set(Tag<int32_t>(), 1)));
  } else {
    return Compute<kOp>(a, b);
  }
}

// What a link does to one of the held vectors, given its pieces of the operands.
template <Link::Kind kKind, Elementwise kOp>
HWY_INLINE Floats Advance(Floats held, float* operand, const float* second) {
  if constexpr (kKind == kLoad) {
    return hn::LoadU(kTag, operand);
  } else if constexpr (kKind == kStore) {
    hn::StoreU(held, kTag, operand);
    return held;
  } else if constexpr (kKind == kSquare) {
    return held * held;
  } else if constexpr (kKind == kKeepIf) {
    return hn::IfThenElseZero(Compare<kOp>(held, hn::LoadU(kTag, operand)),
                              hn::LoadU(kTag, second));
  } else if constexpr (kKind == kKeepIfReversed) {
    return hn::IfThenElseZero(Compare<kOp>(hn::LoadU(kTag, operand), held),
                              hn::LoadU(kTag, second));
  } else if constexpr (kKind == kApplyReversed) {
    return ComputeBits<kOp>(hn::LoadU(kTag, operand), held);
  } else if constexpr (kOp == Elementwise::kSelect) {
    const auto is_false = hn::Eq(hn::BitCast(Tag<int32_t>(), held), hn::Zero(Tag<int32_t>()));
    return hn::IfThenElse(hn::RebindMask(kTag, is_false), hn::LoadU(kTag, second),
                          hn::LoadU(kTag, operand));
  } else if constexpr (IsBinary(kOp)) {
    return ComputeBits<kOp>(held, hn::LoadU(kTag, operand));
  } else {
    return Compute<kOp>(held);
  }
}

template <Combiner kCombiner, typename V>
HWY_INLINE V CombinePairwise(V only) {
  return only;
}

template <Combiner kCombiner, typename V, typename... Rest>
HWY_INLINE V CombinePairwise(V a, V b, Rest... rest) {
  return CombinePairwise<kCombiner>(rest..., Combine<kCombiner>(a, b));
}

// The square of a float32 is exact in float64.
HWY_INLINE Doubles SumOfSquares(Floats x) {
  constexpr Tag<double> kWide;
#if HWY_TARGET == HWY_SCALAR
  const Doubles only = hn::PromoteTo(kWide, x);
  return only * only;
#else
  const hn::Half<Tag<float> > half;
  const Doubles low = hn::PromoteTo(kWide, hn::LowerHalf(half, x));
  const Doubles high = hn::PromoteTo(kWide, hn::UpperHalf(half, x));
  return hn::MulAdd(low, low, high * high);
#endif
}

template <int>
using Held = Floats;

// The links for as many held vectors as there are numbers in `kVector`.
template <int... kVector>
struct Links {
  static constexpr bool kIsSingle = sizeof...(kVector) == 1;

  // `count` elements are left from `index` on. Only a single vector can be partly filled.
  using Routine = void (*)(const Link* link, const Operand* table, int64_t index, int64_t count,
                           Held<kVector>... held);

  static HWY_INLINE Routine RoutineOf(const Link* link) {
    return reinterpret_cast<Routine>(link->routines[kIsSingle ? 1 : 0]);
  }

  static HWY_INLINE void Start(const Link* link, const Operand* table, int64_t index,
                               int64_t count) {
    const float* first = table[link->operand].At<float>(index);
    RoutineOf(link + 1)(link + 1, table, index, count, hn::LoadU(kTag, first + kVector * kStep)...);
  }

  template <Combiner kCombiner>
  static HWY_INLINE Floats Valid(Floats held, int64_t count) {
    return kIsSingle ? KeepFirst<kCombiner>(held, count) : held;
  }

  // Combining lanes is slow, so it waits for the last vectors of the tile.
  template <Combiner kCombiner, typename V>
  static HWY_INLINE void Fold(V x, Lane<V>* so_far, void* total, int64_t index, int64_t count) {
    constexpr hn::DFromV<V> kOwnTag;
    if (index > 0) x = Combine<kCombiner>(x, hn::LoadU(kOwnTag, so_far));
    hn::StoreU(x, kOwnTag, so_far);
    if (count <= kStep * int64_t{sizeof...(kVector)}) FoldLanes<kCombiner>(x, total);
  }

  template <Link::Kind kKind, Elementwise kOp>
  static void Run(const Link* link, const Operand* table, int64_t index, int64_t count,
                  Held<kVector>... held) {
    float* operand = table[link->operand].At<float>(index);
    if constexpr (kKind == kEnd) {
      return;
    } else if constexpr (kKind == kStream) {
      if (!kIsSingle && reinterpret_cast<uintptr_t>(operand) % (kGranule * sizeof(float)) == 0) {
        (hn::Stream(held, kTag, operand + kVector * kStep), ...);
      } else {
        (hn::StoreU(held, kTag, operand + kVector * kStep), ...);
      }
    } else if constexpr (kKind == kAddInto) {
      (hn::StoreU(hn::LoadU(kTag, operand + kVector * kStep) + Valid<Combiner::kSum>(held, count),
                  kTag, operand + kVector * kStep),
       ...);
    } else if constexpr (kKind == kSumInto || kKind == kMaxInto) {
      constexpr Combiner kCombiner = kKind == kSumInto ? Combiner::kSum : Combiner::kMax;
      Fold<kCombiner>(CombinePairwise<kCombiner>(Valid<kCombiner>(held, count)...),
                      table[link->second].At<float>(0), table[link->operand].data, index, count);
    } else if constexpr (kKind == kSumSquaresInto) {
      constexpr Combiner kSum = Combiner::kSum;
      Fold<kSum>(CombinePairwise<kSum>(SumOfSquares(Valid<kSum>(held, count))...),
                 table[link->second].At<double>(0), table[link->operand].data, index, count);
    } else if constexpr (kKind == kPrefetch) {
      ((kVector * kStep % kGranule == 0 ? __builtin_prefetch(operand + kVector * kStep, 0, 2)
                                        : void()),
       ...);
    } else {
      const float* second = table[link->second].At<float>(index);
      ((held = Advance<kKind, kOp>(held, operand + kVector * kStep, second + kVector * kStep)),
       ...);
    }
    RoutineOf(link + 1)(link + 1, table, index, count, held...);
  }
};

using Several = Links<0, 1, 2, 3, 4, 5, 6, 7>;
using Single = Links<0>;

void RunStrand(const Link* links, const Operand* table, int64_t count) {
  int64_t index = 0;
  for (; index + kMostVectors * kStep <= count; index += kMostVectors * kStep) {
    Several::Start(links, table, index, count - index);
  }
  for (; index < count; index += kStep) {
    Single::Start(links, table, index, count - index);
  }
}

template <Link::Kind kKind, Elementwise kOp = Elementwise::kCopy>
Link::Routines RoutinesOf() {
  constexpr bool kExists = kKind > kApplyReversed
                               ? kKind > kKeepIfReversed || IsComparison(kOp)
                               : StrandCanApply(kOp) && (kKind == kApply || IsBinary(kOp));
  if constexpr (kExists) {
    return {reinterpret_cast<void (*)()>(&Several::Run<kKind, kOp>),
            reinterpret_cast<void (*)()>(&Single::Run<kKind, kOp>)};
  } else {
    return {};
  }
}

template <Link::Kind kKind, int... kOps>
Link::Routines LookUp(Elementwise op, std::integer_sequence<int, kOps...> /*all*/) {
  static const std::array kTable = {RoutinesOf<kKind, static_cast<Elementwise>(kOps)>()...};
  return kTable[static_cast<int>(op)];
}

Link::Routines ChooseLink(Link::Kind kind, Elementwise op) {
  constexpr auto kAllOps = std::make_integer_sequence<int, kElementwiseCount>();
  if (kind == kApply) return LookUp<kApply>(op, kAllOps);
  if (kind == kApplyReversed) return LookUp<kApplyReversed>(op, kAllOps);
  if (kind == kKeepIf) return LookUp<kKeepIf>(op, kAllOps);
  if (kind == kKeepIfReversed) return LookUp<kKeepIfReversed>(op, kAllOps);
  if (kind == kSquare) return RoutinesOf<kSquare>();
  if (kind == kLoad) return RoutinesOf<kLoad>();
  if (kind == kStore) return RoutinesOf<kStore>();
  if (kind == kStream) return RoutinesOf<kStream>();
  if (kind == kAddInto) return RoutinesOf<kAddInto>();
  if (kind == kSumInto) return RoutinesOf<kSumInto>();
  if (kind == kMaxInto) return RoutinesOf<kMaxInto>();
  if (kind == kSumSquaresInto) return RoutinesOf<kSumSquaresInto>();
  return kind == kPrefetch ? RoutinesOf<kPrefetch>() : RoutinesOf<kEnd>();
}

StrandRoutine ChooseStrand() { return RunStrand; }

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(ChooseLink);
HWY_EXPORT(ChooseStrand);

Link::Routines FindLink(Link::Kind kind, Elementwise op) {
  return HWY_DYNAMIC_DISPATCH(ChooseLink)(kind, op);
}

StrandRoutine FindStrand() { return HWY_DYNAMIC_DISPATCH(ChooseStrand)(); }

}  // namespace gradwire::cpu
#endif

// The loops of reductions and scatters.
#include "core/cpu/simd/routines.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/simd/reducers.cc"
#include "hwy/foreach_target.h"
// clang-format on

#include "core/cpu/simd/combine-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

template <typename T, Combiner kCombiner>
struct Loops {
  static constexpr Tag<T> kTag{};
  static constexpr int64_t kStep = kLanes<T>;

  static HWY_INLINE Vector<T> With(Vector<T> total, const T* values) {
    return Combine<kCombiner>(total, hn::LoadU(kTag, values));
  }

  static HWY_INLINE Vector<T> FoldToVector(const T* values, int64_t count) {
    Vector<T> total = Identity<kCombiner, T>();
    int64_t i = 0;
    for (; i + 4 * kStep <= count; i += 4 * kStep) {
      const Vector<T> low = With(hn::LoadU(kTag, values + i), values + i + kStep);
      const Vector<T> high = With(hn::LoadU(kTag, values + i + 2 * kStep), values + i + 3 * kStep);
      total = Combine<kCombiner>(total, Combine<kCombiner>(low, high));
    }
    for (; i + kStep <= count; i += kStep) total = With(total, values + i);
    if (i == count) return total;
    return Combine<kCombiner>(total, KeepFirst<kCombiner>(hn::LoadU(kTag, values + i), count - i));
  }

  static void Fold(const void* values, int64_t count, void* total) {
    FoldLanes<kCombiner>(FoldToVector(static_cast<const T*>(values), count), total);
  }

  // Loads that are one element apart leave a row's total in the lane where the row starts.
  static void FoldShortRows(const T* values, int64_t rows, int64_t width, T* result) {
    std::array<hwy::MakeSigned<T>, kStep> starts{};
    const int64_t rows_at_once = (kStep + width - 1) / width;
    for (int64_t row = 0; row < rows_at_once; ++row) starts[row] = row * width;
    const auto indices = hn::SetTableIndices(kTag, starts.data());
    for (int64_t row = 0; row < rows; row += rows_at_once) {
      Vector<T> totals = Identity<kCombiner, T>();
      for (int64_t i = 0; i < width; ++i) totals = With(totals, values + row * width + i);
      hn::StoreU(hn::TableLookupLanes(totals, indices), kTag, result + row);
    }
  }

  static void FoldRows(const void* values, int64_t rows, int64_t width, void* result) {
    const auto* from = static_cast<const T*>(values);
    auto* to = static_cast<T*>(result);
    if (2 * width <= kStep) {
      FoldShortRows(from, rows, width, to);
      return;
    }
    for (int64_t row = 0; row < rows; ++row) {
      to[row] = CombineLanes<kCombiner>(FoldToVector(from + row * width, width));
    }
  }

  static void CombineInto(const void* values, int64_t count, void* target, int64_t stride) {
    const auto* from = static_cast<const T*>(values);
    auto* to = static_cast<T*>(target);
    int64_t i = 0;
    for (; stride == 1 && i + kStep <= count; i += kStep) {
      hn::StoreU(With(hn::LoadU(kTag, to + i), from + i), kTag, to + i);
    }
    for (; i < count; ++i) to[i * stride] = CombineScalars<kCombiner>(to[i * stride], from[i]);
  }

  static void Scatter(const void* values, int64_t count, void* target, int64_t stride,
                      const int64_t* indices, int64_t index_stride) {
    for (int64_t i = 0; i < count; ++i) {
      T& element = static_cast<T*>(target)[i * stride + indices[i] * index_stride];
      element = CombineScalars<kCombiner>(element, static_cast<const T*>(values)[i]);
    }
  }

  static constexpr Reducer kReducer = {Fold, FoldRows, CombineInto, Scatter};
};

const Reducer* ChooseReducer(Combiner combiner, DType lane_type) {
  return VisitLaneType(lane_type, [combiner]<typename T>(T /*zero*/) {
    constexpr std::array kReducers = {
        &Loops<T, Combiner::kSum>::kReducer, &Loops<T, Combiner::kProduct>::kReducer,
        &Loops<T, Combiner::kMax>::kReducer, &Loops<T, Combiner::kMin>::kReducer};
    return kReducers[static_cast<int>(combiner)];
  });
}

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(ChooseReducer);

const Reducer& FindReducer(Combiner combiner, DType lane_type) {
  return *HWY_DYNAMIC_DISPATCH(ChooseReducer)(combiner, lane_type);
}

}  // namespace gradwire::cpu
#endif

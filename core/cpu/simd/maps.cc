// One loop for each elementwise operation and lane type.
#include <utility>

#include "core/cpu/simd/routines.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/simd/maps.cc"
#include "hwy/foreach_target.h"
// clang-format on

#include "core/cpu/simd/elementwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradwire::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
HWY_INLINE Vector<T> Read(Operand operand, int64_t index) {
  return hn::LoadU(Tag<T>(), operand.At<T>(index));
}

template <typename T, Elementwise kOp>
void MapUnary(const Operand* operands, void* result, int64_t count) {
  const Operand x = operands[0];
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    hn::StoreU(Compute<kOp>(Read<T>(x, i)), Tag<T>(), static_cast<T*>(result) + i);
  }
}

template <typename T, Elementwise kOp>
void MapBinary(const Operand* operands, void* result, int64_t count) {
  const Operand a = operands[0];
  const Operand b = operands[1];
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    hn::StoreU(Compute<kOp>(Read<T>(a, i), Read<T>(b, i)), Tag<T>(), static_cast<T*>(result) + i);
  }
}

template <typename T, Elementwise kOp>
void MapComparison(const Operand* operands, void* result, int64_t count) {
  const hn::RebindToUnsigned<Tag<T>> bits;
  const hn::Rebind<uint32_t, Tag<T>> bools;
  const Operand a = operands[0];
  const Operand b = operands[1];
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    const auto mask = hn::RebindMask(bits, Compare<kOp>(Read<T>(a, i), Read<T>(b, i)));
    const auto ones = hn::IfThenElseZero(mask, hn::Set(bits, 1));
    if constexpr (sizeof(T) == 4) {
      hn::StoreU(ones, bools, static_cast<uint32_t*>(result) + i);
    } else {
      hn::StoreU(hn::TruncateTo(bools, ones), bools, static_cast<uint32_t*>(result) + i);
    }
  }
}

template <typename T>
void MapSelect(const Operand* operands, void* result, int64_t count) {
  const hn::RebindToSigned<Tag<T>> integers;
  const hn::Rebind<int32_t, Tag<T>> bools;
  const Operand condition = operands[0];
  const Operand if_true = operands[1];
  const Operand if_false = operands[2];
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    hn::Vec<decltype(integers)> flags;
    if constexpr (sizeof(T) == 4) {
      flags = hn::LoadU(bools, condition.At<int32_t>(i));
    } else {
      flags = hn::PromoteTo(integers, hn::LoadU(bools, condition.At<int32_t>(i)));
    }
    const auto is_false = hn::RebindMask(Tag<T>(), hn::Eq(flags, hn::Zero(integers)));
    hn::StoreU(hn::IfThenElse(is_false, Read<T>(if_false, i), Read<T>(if_true, i)), Tag<T>(),
               static_cast<T*>(result) + i);
  }
}

// Four of Threefry-2x32's rounds.
template <int... kRotations, typename V>
HWY_INLINE void Mix(V& x0, V& x1) {
  ((x0 = x0 + x1, x1 = hn::RotateRight<32 - kRotations>(x1) ^ x0), ...);
}

template <typename T>
void MapUniform(const Operand* operands, void* result, int64_t count) {
  constexpr int kDigits = std::numeric_limits<T>::digits;
  const hn::Rebind<uint32_t, Tag<uint64_t>> words;
  for (int64_t i = 0; i < count; i += kLanes<uint64_t>) {
    const auto key = Read<uint64_t>(operands[0], i);
    const auto counter = Read<uint64_t>(operands[1], i);
    auto k0 = hn::TruncateTo(words, key);
    auto k1 = hn::TruncateTo(words, hn::ShiftRight<32>(key));
    auto k2 = k0 ^ k1 ^ hn::Set(words, 0x1bd11bda);
    auto x0 = hn::TruncateTo(words, counter) + k0;
    auto x1 = hn::TruncateTo(words, hn::ShiftRight<32>(counter)) + k1;
#pragma GCC unroll 5
    for (uint32_t group = 1; group <= 5; ++group) {
      group % 2 == 1 ? Mix<13, 15, 26, 6>(x0, x1) : Mix<17, 29, 16, 24>(x0, x1);
      x0 = x0 + k1;
      x1 = x1 + k2 + hn::Set(words, group);
      const auto first = k0;
      k0 = k1;
      k1 = k2;
      k2 = first;
    }
    const auto bits =
        hn::ShiftLeft<32>(hn::PromoteTo(Tag<uint64_t>(), x0)) | hn::PromoteTo(Tag<uint64_t>(), x1);
    const auto whole = hn::BitCast(Tag<int64_t>(), hn::ShiftRight<64 - kDigits>(bits));
    const Doubles value =
        hn::ConvertTo(Tag<double>(), whole) * hn::Set(Tag<double>(), 1.0 / (int64_t{1} << kDigits));
    const hn::Rebind<T, Tag<double>> results;
    if constexpr (sizeof(T) == 4) {
      hn::StoreU(hn::DemoteTo(results, value), results, static_cast<T*>(result) + i);
    } else {
      hn::StoreU(value, results, static_cast<T*>(result) + i);
    }
  }
}

int64_t CheckIndices(const Operand* operands, int64_t* result, int64_t count) {
  const Tag<int64_t> tag;
  int64_t first_fault = -1;
  for (int64_t i = 0; i < count; i += kLanes<int64_t>) {
    const auto index = Read<int64_t>(operands[0], i);
    const auto size = Read<int64_t>(operands[1], i);
    const auto wrapped = index + hn::IfThenElseZero(index < hn::Zero(tag), size);
    const auto is_valid = hn::AndNot(wrapped < hn::Zero(tag), wrapped < size);
    hn::StoreU(hn::IfThenElseZero(is_valid, wrapped), tag, result + i);
    if (!hn::AllTrue(tag, is_valid) && first_fault < 0) {
      first_fault = i + hn::FindFirstTrue(tag, hn::Not(is_valid));
    }
  }
  return first_fault < count ? first_fault : -1;
}

template <typename T>
constexpr bool HasMap(Elementwise op) {
  using enum Elementwise;
  if (op == kCast || op == kCheckIndex) return false;
  if ((op >= kDivide && op <= kChain) || op == kUniform) return std::is_floating_point_v<T>;
  return op < kNot || op > kOr || std::is_integral_v<T>;
}

template <typename T, Elementwise kOp>
constexpr MapRoutine MapOf() {
  if constexpr (!HasMap<T>(kOp)) {
    return nullptr;
  } else if constexpr (kOp == Elementwise::kUniform) {
    return MapUniform<T>;
  } else if constexpr (kOp == Elementwise::kSelect) {
    return MapSelect<T>;
  } else if constexpr (IsComparison(kOp)) {
    return MapComparison<T, kOp>;
  } else if constexpr (IsBinary(kOp)) {
    return MapBinary<T, kOp>;
  } else {
    return MapUnary<T, kOp>;
  }
}

template <typename T, int... kOps>
MapRoutine LookUp(Elementwise op, std::integer_sequence<int, kOps...> /*all*/) {
  static constexpr std::array kTable = {MapOf<T, static_cast<Elementwise>(kOps)>()...};
  return kTable[static_cast<int>(op)];
}

MapRoutine ChooseMap(Elementwise op, DType lane_type) {
  return VisitLaneType(lane_type, [op]<typename T>(T /*zero*/) {
    return LookUp<T>(op, std::make_integer_sequence<int, kElementwiseCount>());
  });
}

IndexCheck ChooseIndexCheck() { return CheckIndices; }

const char* TargetName() {
  return HWY_TARGET == HWY_AVX3 ? "AVX-512" : hwy::TargetName(HWY_TARGET);
}

}  // namespace
}  // namespace gradwire::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradwire::cpu {

HWY_EXPORT(ChooseMap);
HWY_EXPORT(ChooseIndexCheck);
HWY_EXPORT(TargetName);

MapRoutine FindMap(Elementwise op, DType lane_type) {
  return HWY_DYNAMIC_DISPATCH(ChooseMap)(op, lane_type);
}

IndexCheck FindIndexCheck() { return HWY_DYNAMIC_DISPATCH(ChooseIndexCheck)(); }

const char* InstructionSetName() { return HWY_DYNAMIC_DISPATCH(TargetName)(); }

}  // namespace gradwire::cpu
#endif

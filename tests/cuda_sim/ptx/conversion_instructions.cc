#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "tests/cuda_sim/ptx/decoders.h"

namespace gradwire::cuda_sim {
namespace {

// A 16-bit float format. It shares no code with the product's conversions, which it helps to check.
template <int kFractionBits>
struct ShortFloat {
  static constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  static constexpr uint32_t kInfinity = (2U * kBias + 1) << kFractionBits;

  static double PowerOfTwo(int exponent) {
    return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
  }

  static float Widen(uint16_t bits) {
    const uint32_t magnitude = bits & 0x7fffU;
    const int exponent = std::max<int>(magnitude >> kFractionBits, 1);
    const int significand = static_cast<int>(magnitude) - ((exponent - 1) << kFractionBits);
    double value = significand * PowerOfTwo(exponent - kBias - kFractionBits);
    if (magnitude == kInfinity) value = std::numeric_limits<double>::infinity();
    if (magnitude > kInfinity) value = std::numeric_limits<double>::quiet_NaN();
    return static_cast<float>(bits == magnitude ? value : -value);
  }

  // To nearest, ties to even.
  static uint16_t Narrow(double value) {
    if (std::isnan(value)) return 0x7fff;
    const double magnitude = std::min(std::abs(value), PowerOfTwo(kBias + 1));
    const int wide_exponent = static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> 52) - 1023;
    const int exponent = std::max(wide_exponent + kBias, 1);
    const auto significand =
        static_cast<int>(std::nearbyint(magnitude * PowerOfTwo(kBias + kFractionBits - exponent)));
    return (std::signbit(value) ? 0x8000 : 0) | (((exponent - 1) << kFractionBits) + significand);
  }
};

template <typename Visitor>
void VisitShortFloat(Type type, Visitor visit) {
  if (type == Type{Type::kFloat, 16}) visit(ShortFloat<10>{});
  if (type.kind == Type::kBFloat) visit(ShortFloat<7>{});
}

template <typename To, typename From>
To Saturate(From whole) {
  using Limits = std::numeric_limits<To>;
  // PTX gives NaN the value 0, unless either side has 64 bits.
  if (std::isnan(whole)) {
    return kIsWide<To> || kIsWide<From> ? static_cast<To>(uint64_t{1} << (sizeof(To) * 8 - 1)) : 0;
  }
  if (whole <= static_cast<From>(Limits::min())) return Limits::min();
  return whole >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(whole);
}

template <typename T>
void RoundSourceToWhole(Statement& s) {
  const std::vector<Value> source = {s.value(1)};
  if (s.Take("rni")) s.set_value(1, s.Compute(source, [](T a) { return std::nearbyint(a); }));
  if (s.Take("rzi")) s.set_value(1, s.Compute(source, [](T a) { return std::trunc(a); }));
  if (s.Take("rmi")) s.set_value(1, s.Compute(source, [](T a) { return std::floor(a); }));
  if (s.Take("rpi")) s.set_value(1, s.Compute(source, [](T a) { return std::ceil(a); }));
}

template <typename From>
void ConvertToFloat(Statement& s, Type to) {
  VisitFloat(to, [&]<typename To>(To) {
    s.Map([](From a) { return static_cast<To>(a); });
    s.RoundLast(s.TakeAny({"rn", "rz", "rm", "rp"}));
  });
}

template <typename From>
void ConvertFromFloat(Statement& s, Type to) {
  RoundSourceToWhole<From>(s);
  ConvertToFloat<From>(s, to);
  VisitIntegerOrByte(to, [&]<typename To>(To) {
    s.Take("sat");
    s.Map([](From a) { return Saturate<To>(a); });
  });
  VisitShortFloat(to, [&]<typename Format>(Format) {
    if (!s.Take("rn")) s.Refuse();
    s.Map([](From a) { return Format::Narrow(a); });
  });
}

template <typename From>
void ConvertFromInteger(Statement& s, Type to) {
  // The source may be the low part of a wider register.
  if (const Value source = s.value(1); !kIsWide<From> && source.place && source.place->is_wide) {
    s.set_value(1, s.Compute({source}, [](uint64_t a) -> uint32_t { return a; }));
  }
  ConvertToFloat<From>(s, to);
  VisitIntegerOrByte(to, [&]<typename To>(To) { s.Map([](From a) { return CellCast<To>(a); }); });
}

}  // namespace

void DecodeConversion(Statement& statement, Type to) {
  Type from = statement.TakeType();
  const bool flushes = statement.Take("ftz");
  VisitShortFloat(from, [&]<typename Format>(Format) {
    statement.set_value(
        1, statement.Compute({statement.value(1)}, [](uint16_t a) { return Format::Widen(a); }));
    from = {Type::kFloat, 32};
  });
  if (flushes && from.bits == 32) FlushSources(statement, from);
  const int position = statement.builder().next_position();
  VisitFloat(from, [&]<typename T>(T) { ConvertFromFloat<T>(statement, to); });
  VisitIntegerOrByte(from, [&]<typename T>(T) { ConvertFromInteger<T>(statement, to); });
  if (statement.builder().next_position() == position) statement.Refuse();
  FinishFloatResult(statement, to, flushes && to.bits == 32);
}

}  // namespace gradwire::cuda_sim

#include <algorithm>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "tests/cuda_sim/ptx/decoders.h"

namespace gradwire::cuda_sim {
namespace {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

template <typename T>
constexpr uint32_t kBits = sizeof(T) * 8;

// The type with twice the bits and the same sign.
template <typename T>
using Twice = std::conditional_t<
    std::is_signed_v<T>,
    std::conditional_t<kBits<T> == 16, int32_t, std::conditional_t<kIsWide<T>, Int128, int64_t>>,
    std::conditional_t<kBits<T> == 16, uint32_t,
                       std::conditional_t<kIsWide<T>, Uint128, uint64_t>>>;

template <typename T>
T LowBits(uint32_t count) {
  return count >= kBits<T> ? ~T{0} : (T{1} << count) - 1;
}

// T is unsigned here: the sign makes no difference to these.
template <typename T>
void DecodeWrapping(Statement& s) {
  using Word = Cell<T>;
  const absl::string_view opcode = s.opcode();
  if (opcode == "add") s.Map([](T a, T b) -> T { return a + b; });
  if (opcode == "sub") s.Map([](T a, T b) -> T { return a - b; });
  if (opcode == "neg") s.Map([](T a) -> T { return -a; });
  if (opcode == "and") s.Map([](T a, T b) -> T { return a & b; });
  if (opcode == "or") s.Map([](T a, T b) -> T { return a | b; });
  if (opcode == "xor") s.Map([](T a, T b) -> T { return a ^ b; });
  if (opcode == "not") s.Map([](T a) -> T { return ~a; });
  if (opcode == "shl") s.Map([](T a, uint32_t n) -> T { return n < kBits<T> ? Word{a} << n : 0; });
  if (opcode == "clz") s.Map([](T a) -> uint32_t { return std::countl_zero(a); });
  if (opcode == "popc") s.Map([](T a) -> uint32_t { return std::popcount(a); });
  if (opcode == "mul" && s.Take("lo")) s.Map([](T a, T b) -> T { return Word{a} * b; });
  if (opcode == "mad" && s.Take("lo")) s.Map([](T a, T b, T c) -> T { return (Word{a} * b) + c; });
  if (opcode == "bfi") {
    s.Map([](T field, T base, uint32_t position, uint32_t length) -> T {
      position &= 0xff;
      if (position >= kBits<T>) return base;
      const Word mask = LowBits<Word>(length & 0xff) << position;
      return (base & ~mask) | ((Word{field} << position) & mask);
    });
  }
}

template <typename T>
T Negate(T a) {
  return static_cast<T>(-static_cast<std::make_unsigned_t<T>>(a));
}

template <typename T>
T ShiftRight(T a, uint32_t count) {
  if constexpr (std::is_signed_v<T>) return a >> std::min(count, kBits<T> - 1);
  return count < kBits<T> ? a >> count : 0;
}

// A GPU does not trap on division: the result is unspecified where the host would.
template <typename T>
T Divide(T a, T b) {
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return Negate(a);
  return b == 0 ? static_cast<T>(-1) : a / b;
}

template <typename T>
T Remainder(T a, T b) {
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return 0;
  return b == 0 ? static_cast<T>(-1) : a % b;
}

template <typename T>
T ExtractField(T a, uint32_t position, uint32_t length) {
  length = std::min(length & 0xff, kBits<T>);
  if (length == 0) return 0;
  const uint32_t spare = kBits<T> - length;
  return ShiftRight(static_cast<T>(ShiftRight(a, position & 0xff) << spare), spare);
}

template <typename T>
T MultiplyHigh(T a, T b) {
  return static_cast<T>((Twice<T>{a} * b) >> kBits<T>);
}

template <typename T>
void DecodeProducts(Statement& s) {
  using Unsigned = std::make_unsigned_t<T>;
  const bool adds = s.opcode() == "mad";
  if (s.Take("hi")) {
    if (adds) s.Map([](T a, T b, Unsigned c) -> T { return MultiplyHigh(a, b) + c; });
    if (!adds) s.Map([](T a, T b) { return MultiplyHigh(a, b); });
  }
  if constexpr (!kIsWide<T>) {
    using Sum = Twice<Unsigned>;
    if (!s.Take("wide")) return;
    if (adds) s.Map([](T a, T b, Sum c) -> Sum { return (Twice<T>{a} * b) + c; });
    if (!adds) s.Map([](T a, T b) -> Sum { return Twice<T>{a} * b; });
  }
}

template <typename T>
void DecodeSignAware(Statement& s) {
  const absl::string_view opcode = s.opcode();
  if (opcode == "min") s.Map([](T a, T b) { return std::min(a, b); });
  if (opcode == "max") s.Map([](T a, T b) { return std::max(a, b); });
  if (opcode == "abs") s.Map([](T a) { return a > 0 ? a : Negate(a); });
  if (opcode == "div") s.Map([](T a, T b) { return Divide(a, b); });
  if (opcode == "rem") s.Map([](T a, T b) { return Remainder(a, b); });
  if (opcode == "shr") s.Map([](T a, uint32_t count) { return ShiftRight(a, count); });
  if (opcode == "bfe") s.Map([](T a, uint32_t at, uint32_t n) { return ExtractField(a, at, n); });
  if (opcode == "mul" || opcode == "mad") DecodeProducts<T>(s);
}

// add, sub and mad that read the carry (addc, subc, madc), write it (.cc), or both.
template <typename T>
void DecodeWithCarry(Statement& s, bool reads_carry, bool writes_carry) {
  const Value carry{SpecialRegister(Special::kCarry)};
  std::vector<Value> terms = {s.value(1), s.value(2), reads_carry ? carry : Value{}};
  if (s.opcode().substr(0, 3) == "mad") {
    const std::vector<Value> factors = {s.value(1), s.value(2)};
    terms[0] = s.TakeAny({"hi", "lo"}) == "hi"
                   ? s.Compute(factors, [](T a, T b) { return MultiplyHigh(a, b); })
                   : s.Compute(factors, [](T a, T b) -> T { return Cell<T>{a} * b; });
    terms[1] = s.value(3);
  }
  Value carry_out;
  if (s.opcode().substr(0, 3) == "sub") {
    carry_out = s.Compute(terms, [](T a, T b, bool c) { return c ? a <= b : a < b; });
    s.Map(s.value(0), terms, [](T a, T b, bool c) -> T { return a - b - T{c}; });
  } else {
    carry_out = s.Compute(terms, [](T a, T b, bool c) { return c ? a >= T(~b) : a > T(~b); });
    s.Map(s.value(0), terms, [](T a, T b, bool c) -> T { return a + b + T{c}; });
  }
  if (writes_carry) s.Map(carry, {carry_out}, [](bool c) { return c; });
}

uint64_t Join(uint32_t low, uint32_t high) { return (uint64_t{high} << 32) | low; }

void DecodeFunnelShift(Statement& s) {
  const Value count = s.TakeAny({"wrap", "clamp"}) == "wrap"
                          ? s.Compute({s.value(3)}, [](uint32_t n) { return n & 31; })
                          : s.Compute({s.value(3)}, [](uint32_t n) { return std::min(n, 32U); });
  s.set_value(3, count);
  using Word = uint32_t;
  if (s.TakeAny({"l", "r"}) == "l") {
    s.Map([](Word low, Word high, Word n) -> Word { return Join(low, high) << (n & 63) >> 32; });
  } else {
    s.Map([](Word low, Word high, Word n) -> Word { return Join(low, high) >> (n & 63); });
  }
}

uint32_t PermuteBytes(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t result = 0;
  for (int index = 0; index < 4; ++index, selectors >>= 4) {
    uint32_t byte = (Join(low, high) >> ((selectors & 7) * 8)) & 0xff;
    if ((selectors & 8) != 0) byte = (byte >> 7) * 0xff;
    result |= byte << (index * 8);
  }
  return result;
}

void DecodePredicateLogic(Statement& s) {
  const absl::string_view opcode = s.opcode();
  if (opcode == "and") s.Map([](uint32_t a, uint32_t b) { return std::min(a, b) != 0; });
  if (opcode == "or") s.Map([](uint32_t a, uint32_t b) { return (a | b) != 0; });
  if (opcode == "xor") s.Map([](bool a, bool b) { return a != b; });
  if (opcode == "not") s.Map([](bool a) { return !a; });
}

}  // namespace

void DecodeInteger(Statement& statement, Type type) {
  const absl::string_view opcode = statement.opcode();
  const bool reads_carry = opcode == "addc" || opcode == "subc" || opcode == "madc";
  const bool writes_carry = statement.Take("cc");
  if (type.kind == Type::kPredicate) {
    DecodePredicateLogic(statement);
  } else if (reads_carry || writes_carry) {
    if (type.kind == Type::kSigned && statement.Take("hi")) statement.Refuse();
    if (type.bits == 32) DecodeWithCarry<uint32_t>(statement, reads_carry, writes_carry);
    if (type.bits == 64) DecodeWithCarry<uint64_t>(statement, reads_carry, writes_carry);
  } else if (opcode == "shf") {
    DecodeFunnelShift(statement);
  } else if (opcode == "prmt") {
    statement.Map([](uint32_t a, uint32_t b, uint32_t c) { return PermuteBytes(a, b, c); });
  } else {
    VisitUnsigned(type, [&]<typename T>(T) { DecodeWrapping<T>(statement); });
    VisitInteger(type, [&]<typename T>(T) { DecodeSignAware<T>(statement); });
  }
}

}  // namespace gradwire::cuda_sim

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "tests/cuda_sim/ptx/decoders.h"

namespace gradwire::cuda_sim {
namespace {

// A NaN loses to a number, and -0 is less than +0.
template <typename T>
T Minimum(T a, T b) {
  return std::isnan(a) || b < a || (b == a && std::signbit(b)) ? b : a;
}

template <typename T>
T Maximum(T a, T b) {
  return -Minimum(-a, -b);
}

template <typename T>
T NanIfEither(T a, T b, T otherwise) {
  return std::isunordered(a, b) ? std::numeric_limits<T>::quiet_NaN() : otherwise;
}

template <typename T>
void DecodeExtremum(Statement& s) {
  const bool is_minimum = s.opcode() == "min";
  if (s.Take("NaN")) {
    if (is_minimum) s.Map([](T a, T b) { return NanIfEither(a, b, Minimum(a, b)); });
    if (!is_minimum) s.Map([](T a, T b) { return NanIfEither(a, b, Maximum(a, b)); });
  } else {
    if (is_minimum) s.Map([](T a, T b) { return Minimum(a, b); });
    if (!is_minimum) s.Map([](T a, T b) { return Maximum(a, b); });
  }
}

template <typename T>
void DecodeExact(Statement& s) {
  const absl::string_view opcode = s.opcode();
  if (opcode == "add") s.Map([](T a, T b) { return a + b; });
  if (opcode == "sub") s.Map([](T a, T b) { return a - b; });
  if (opcode == "mul") s.Map([](T a, T b) { return a * b; });
  if (opcode == "div") s.Map([](T a, T b) { return a / b; });
  if (opcode == "fma" || opcode == "mad") s.Map([](T a, T b, T c) { return std::fma(a, b, c); });
  if (opcode == "rcp") s.Map([](T a) { return 1 / a; });
  if (opcode == "sqrt") s.Map([](T a) { return std::sqrt(a); });
  if (opcode == "neg") s.Map([](T a) { return -a; });
  if (opcode == "abs") s.Map([](T a) { return std::abs(a); });
  if (opcode == "copysign") s.Map([](T sign, T a) { return std::copysign(a, sign); });
  if (opcode == "min" || opcode == "max") DecodeExtremum<T>(s);
  s.RoundLast(s.TakeAny({"rn", "rz", "rm", "rp"}));
}

// These are as accurate as the host's libm, where a GPU's are off by a few units in the last place.
void DecodeApproximateFloat(Statement& s) {
  const absl::string_view opcode = s.opcode();
  if (opcode == "div")
    s.Map([](float a, float b) { return std::abs(b) > 0x1p126F ? a * (0 / b) : a / b; });
  if (opcode == "rcp") s.Map([](float a) { return 1 / a; });
  if (opcode == "sqrt") s.Map([](float a) { return std::sqrt(a); });
  if (opcode == "rsqrt") s.Map([](float a) -> float { return 1 / std::sqrt(double{a}); });
  if (opcode == "ex2") s.Map([](float a) { return std::exp2(a); });
  if (opcode == "lg2") s.Map([](float a) { return std::log2(a); });
  if (opcode == "sin") s.Map([](float a) { return std::sin(a); });
  if (opcode == "cos") s.Map([](float a) { return std::cos(a); });
  if (opcode == "tanh") s.Map([](float a) { return std::tanh(a); });
}

double UpperHalf(double x) { return std::bit_cast<double>(std::bit_cast<uint64_t>(x) >> 32 << 32); }

// With .ftz these are the rough first guesses that libdevice refines: 32 bits in, 32 bits out.
void DecodeApproximateDouble(Statement& s, bool flushes) {
  const bool is_root = s.opcode() == "rsqrt";
  if (flushes) {
    if (s.opcode() == "rcp") s.Map([](double a) { return UpperHalf(1 / UpperHalf(a)); });
    if (is_root) s.Map([](double a) { return UpperHalf(1 / std::sqrt(UpperHalf(a))); });
  } else if (is_root) {
    s.Map([](double a) { return 1 / std::sqrt(a); });
  }
}

}  // namespace

void FlushSources(Statement& statement, Type type) {
  VisitFloat(type, [&]<typename T>(T) {
    for (size_t index = 1; index < statement.operand_count(); ++index) {
      statement.set_value(index, statement.Compute({statement.value(index)},
                                                   [](T a) { return FlushSubnormal(a); }));
    }
  });
}

void FinishFloatResult(Statement& statement, Type type, bool flushes) {
  VisitFloat(type, [&]<typename T>(T) {
    const Value result = statement.value(0);
    if (flushes) statement.Map(result, {result}, [](T a) { return FlushSubnormal(a); });
    if (statement.Take("sat")) {
      statement.Map(result, {result}, [](T a) { return a > 0 ? std::min(a, T{1}) : T{0}; });
    }
  });
}

void DecodeFloat(Statement& statement, Type type) {
  const bool flushes = statement.Take("ftz");
  if (flushes) FlushSources(statement, type);
  const int position = statement.builder().next_position();
  if (!statement.Take("approx")) {
    if (statement.opcode() == "div") statement.Take("full");
    VisitFloat(type, [&]<typename T>(T) { DecodeExact<T>(statement); });
  } else if (type.bits == 32) {
    DecodeApproximateFloat(statement);
  } else if (type.bits == 64) {
    DecodeApproximateDouble(statement, flushes);
  }
  if (statement.builder().next_position() == position) statement.Refuse();
  FinishFloatResult(statement, type, flushes);
}

}  // namespace gradwire::cuda_sim

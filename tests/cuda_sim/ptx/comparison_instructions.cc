#include <cmath>

#include "tests/cuda_sim/ptx/decoders.h"

namespace gradwire::cuda_sim {
namespace {

// All are false if an operand is NaN.
template <typename T>
void DecodeOrdered(Statement& s) {
  if (s.Take("eq")) s.Map([](T a, T b) { return a == b; });
  if (s.Take("ne")) s.Map([](T a, T b) { return a < b || a > b; });
  if (s.Take("lt")) s.Map([](T a, T b) { return a < b; });
  if (s.Take("le")) s.Map([](T a, T b) { return a <= b; });
  if (s.Take("gt")) s.Map([](T a, T b) { return a > b; });
  if (s.Take("ge")) s.Map([](T a, T b) { return a >= b; });
}

template <typename T>
void DecodeUnordered(Statement& s) {
  if (s.Take("equ")) s.Map([](T a, T b) { return !std::islessgreater(a, b); });
  if (s.Take("neu")) s.Map([](T a, T b) { return a != b; });
  if (s.Take("ltu")) s.Map([](T a, T b) { return !(a >= b); });
  if (s.Take("leu")) s.Map([](T a, T b) { return !(a > b); });
  if (s.Take("gtu")) s.Map([](T a, T b) { return !(a <= b); });
  if (s.Take("geu")) s.Map([](T a, T b) { return !(a < b); });
  if (s.Take("nan")) s.Map([](T a, T b) { return std::isunordered(a, b); });
  if (s.Take("num")) s.Map([](T a, T b) { return !std::isunordered(a, b); });
}

}  // namespace

void DecodeComparison(Statement& statement, Type type) {
  if (statement.Take("ftz")) FlushSources(statement, type);
  VisitInteger(type, [&]<typename T>(T) { DecodeOrdered<T>(statement); });
  VisitFloat(type, [&]<typename T>(T) {
    DecodeOrdered<T>(statement);
    DecodeUnordered<T>(statement);
  });
}

}  // namespace gradwire::cuda_sim

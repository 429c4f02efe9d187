#pragma once

#include <bit>
#include <cstdint>

#include "core/graph/elementwise.h"
#include "core/tensor/dtype.h"

namespace gradwire {

// One element of a compute type that is known from the context. Equal when the bits are.
class Scalar {
 public:
  Scalar() = default;

  // `value` converted to `dtype`. A float type rounds; an integer type must be able to hold it.
  static Scalar Of(DType dtype, double value);
  static Scalar OfInteger(int64_t value) { return Scalar(value); }
  // The value that leaves others unchanged under `combiner`.
  static Scalar Identity(Combiner combiner, DType dtype);

  double real() const { return std::bit_cast<double>(bits_); }  // Of a float type.
  int64_t integer() const { return bits_; }                     // Of an integer type or bool.
  double ToDouble(DType dtype) const {
    return IsFloat(dtype) ? real() : static_cast<double>(integer());
  }

  bool operator==(const Scalar&) const = default;

 private:
  explicit Scalar(int64_t bits) : bits_(bits) {}

  int64_t bits_ = 0;
};

}  // namespace gradwire

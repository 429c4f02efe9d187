#include "core/graph/scalar.h"

#include <limits>

#include "core/tensor/half.h"

namespace gradwire {
namespace {

double Rounded(DType dtype, double value) {
  if (dtype == DType::kFloat64) return value;
  const auto single = static_cast<float>(value);
  if (dtype == DType::kFloat16) return Float16ToFloat(FloatToFloat16(single));
  if (dtype == DType::kBFloat16) return BFloat16ToFloat(FloatToBFloat16(single));
  return single;
}

template <typename Integer>
Scalar Extreme(bool lowest) {
  using Limits = std::numeric_limits<Integer>;
  return Scalar::OfInteger(lowest ? Limits::min() : Limits::max());
}

}  // namespace

Scalar Scalar::Of(DType dtype, double value) {
  if (IsFloat(dtype)) return Scalar(std::bit_cast<int64_t>(Rounded(dtype, value)));
  return Scalar(dtype == DType::kBool ? int64_t{value != 0} : static_cast<int64_t>(value));
}

Scalar Scalar::Identity(Combiner combiner, DType dtype) {
  if (combiner == Combiner::kSum) return Of(dtype, 0);
  if (combiner == Combiner::kProduct) return Of(dtype, 1);
  const bool lowest = combiner == Combiner::kMax;
  if (IsFloat(dtype)) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    return Of(dtype, lowest ? -kInfinity : kInfinity);
  }
  if (dtype == DType::kBool) return Extreme<bool>(lowest);
  return dtype == DType::kInt64 ? Extreme<int64_t>(lowest) : Extreme<int32_t>(lowest);
}

}  // namespace gradwire

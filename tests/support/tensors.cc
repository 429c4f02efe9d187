#include "tests/support/tensors.h"

#include <stdexcept>
#include <utility>

#include "absl/strings/str_join.h"

namespace gradwire {

void PrintTo(const HostTensor& tensor, std::ostream* stream) {
  constexpr size_t kMaxShown = 24;
  const std::vector<double> values = tensor.ToDoubles();
  *stream << tensor.type.ToString() << " ["
          << absl::StrJoin(absl::MakeConstSpan(values).subspan(0, kMaxShown), ", ")
          << (values.size() > kMaxShown ? ", ...]" : "]");
}

namespace test {

HostTensor MakeTensor(DType dtype, Shape shape, const std::vector<double>& values) {
  if (ElementCount(shape) != std::ssize(values)) {
    throw std::invalid_argument("the values don't fill the shape " + ShapeToString(shape));
  }
  return HostTensor::FromDoubles({dtype, std::move(shape)}, values);
}

HostTensor MakeVector(DType dtype, const std::vector<double>& values) {
  return MakeTensor(dtype, {std::ssize(values)}, values);
}

int64_t Random::Integer(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(engine_() % static_cast<uint64_t>(high - low + 1));
}

double Random::Real(double low, double high) {
  return low + (high - low) * static_cast<double>(engine_() >> 11) * 0x1p-53;
}

HostTensor Random::Tensor(DType dtype, Shape shape) {
  if (IsFloat(dtype)) return Tensor(dtype, std::move(shape), -1, 1);
  if (dtype == DType::kBool) return Tensor(dtype, std::move(shape), 0, 1);
  const double low = dtype == DType::kUInt8 ? 0 : -4;
  return Tensor(dtype, std::move(shape), low, low + 8);
}

HostTensor Random::Tensor(DType dtype, Shape shape, double low, double high) {
  std::vector<double> values(ElementCount(shape));
  for (double& value : values) {
    value =
        IsFloat(dtype)
            ? Real(low, high)
            : static_cast<double>(Integer(static_cast<int64_t>(low), static_cast<int64_t>(high)));
  }
  return MakeTensor(dtype, std::move(shape), values);
}

}  // namespace test
}  // namespace gradwire
